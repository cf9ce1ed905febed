"""Behaviour is held to the hashes in trace_hashes.json, both by default and under stock numba with bounds checks."""

import pytest

from support.trace_hashes import CHECKED, CHECKED_EPISODES, EPISODES, STORED_HOLD_HERE, hashes, stored


@pytest.fixture(scope="module")
def default_hashes():
    return hashes(EPISODES)


@pytest.mark.skipif(not STORED_HOLD_HERE, reason="the stored hashes need glibc, x86-64 with AVX2, and numpy 2.4")
@pytest.mark.parametrize("name", EPISODES)
def test_an_episode_has_its_stored_hash(default_hashes, name):
    hint = "If the change of behaviour is meant, run `python tests/support/trace_hashes.py`."
    assert default_hashes[name] == stored()[name], hint


def test_stock_numba_with_bounds_checks_gives_the_same_hashes(request):
    expected = stored() if STORED_HOLD_HERE else request.getfixturevalue("default_hashes")
    assert hashes(CHECKED_EPISODES, **CHECKED) == {name: expected[name] for name in CHECKED_EPISODES}
