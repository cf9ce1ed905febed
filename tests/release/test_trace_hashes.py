"""Behaviour is held to the hashes in trace_hashes.json."""

import pytest

from support import trace_hashes


@pytest.mark.parametrize("name", trace_hashes.EPISODES)
def test_an_episode_has_its_stored_hash(name):
    hint = "If the change of behaviour is meant, run `python tests/support/trace_hashes.py`."
    assert trace_hashes.trace_hash(name) == trace_hashes.stored()[name], hint
