"""The search that another stack guides."""

import shutil
from functools import cache

import numpy as np
import pytest

from hdsim_evaluation import stress
from hdsim_evaluation.campaign.modes import search_space
from hdsim_evaluation.executors import options
from hdsim_evaluation.search.regressions import ABILITIES, ABILITY_OF, RegressionSearch, loss_of
from hdsim_evaluation.search.space import DRIVER_MEETINGS, meeting_of
from hdsim_scenarios.hazards.meetings import MEETINGS
from hdsim_sim.settings import EpisodeSettings
from support.workers import WorkerInThisProcess


@cache
def space():
    return search_space(EpisodeSettings(stack="basic"), None, 4)[0]


def findings(encounter, own, other):
    """Of two stacks that keep these clearances. One that keeps none has collided."""

    def approaches(clearance):
        margins = {"clearance": max(clearance, 0.0), "ttc": None, "pet": None, "pet_angle": None, "closing_speed": 5.0}
        return [{"actor": encounter.subject, **margins}]

    failure = {"other": encounter.subject, "type": "rear_end", "to_fix": True, "regression": other > 0.0}
    against = {"differs_from": None if own == other else 1.0, "error": None, "approaches": approaches(other)}
    return {"failures": [failure] * (own <= 0.0), "approaches": approaches(own), "against": against}


def searched(clearances, count):
    search, tried = RegressionSearch(space(), np.random.default_rng(0)), []
    while len(tried) < count:
        batch = search.propose(search.batch_size(10))
        search.learn(found := [findings(each, *clearances(each)) for each in batch])
        tried += zip(batch, found, strict=True)
    return tried


def test_every_kind_of_meeting_tests_one_ability():
    listed = [name for names in ABILITIES.values() for name in names]
    assert sorted(listed) == sorted({*MEETINGS, *DRIVER_MEETINGS.values()})


def test_only_less_to_spare_is_a_loss():
    encounter = space().encounter(np.random.default_rng(0))
    assert loss_of(findings(encounter, 1.0, 2.5)) == pytest.approx(np.log(2.0))
    assert loss_of(findings(encounter, 2.5, 1.0)) == loss_of(findings(encounter, 5.0, 50.0)) == 0.0


def test_no_failure_that_both_stacks_have_alike_is_refined():
    tried = searched(lambda _: (0.0, 0.0), 12)
    assert len({encounter.seed for encounter, _ in tried}) == len(tried)
    assert len({ABILITY_OF[meeting_of(encounter)] for encounter, _ in tried}) >= 6


def test_a_lost_margin_draws_the_search_though_nobody_collides():
    def is_following(encounter):
        return ABILITY_OF[meeting_of(encounter)] == "following"

    alike = searched(lambda _: (2.0, 2.0), 16)
    closer = searched(lambda each: (0.6 if is_following(each) else 2.0, 2.0), 16)
    assert sum(is_following(each) for each, _ in closer) >= 2 * sum(is_following(each) for each, _ in alike) > 0


def test_a_regression_between_the_edges_of_two_stacks_is_found_from_a_failure_of_both():
    def clearances(encounter):
        if meeting_of(encounter) != "cuts_in":
            return 2.0, 2.0
        return 0.6 - encounter.hazard.urgency, 0.8 - encounter.hazard.urgency

    failures = [each["regression"] for _, found in searched(clearances, 10) for each in found["failures"]]
    assert not failures[0] and any(failures)


def test_a_regression_that_has_been_shown_leaves_room_for_others():
    def clearances(encounter):
        return 0.0 if meeting_of(encounter) == "cuts_in" else 2.0, 2.0

    meetings = [meeting_of(each) for each, _ in searched(clearances, 20)]
    assert 2 <= meetings.count("cuts_in") <= 6 and {ABILITY_OF[name] for name in meetings} == set(ABILITIES)


def test_a_guided_search_resumes_to_the_same_episodes(tmp_path, monkeypatch):
    monkeypatch.setattr(options, "LocalWorker", WorkerInThisProcess)
    flags = {"stack": "basic", "against": "careful", "budget": 8, "routes": 1, "workers": 1, "explain": "none"}
    first = stress(out=tmp_path, **flags)
    paths = [row["path"] for row in first.episodes]
    assert len(paths) == 8 and any(row["against"]["differs_from"] for row in first.episodes)
    (first.folder / "campaign.json").unlink()
    for path in paths[6:]:
        shutil.rmtree(first.folder / path)
    assert [row["path"] for row in stress(out=tmp_path, **flags).episodes] == paths
