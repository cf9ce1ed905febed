import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim.errors import InputError
from hdsim_evaluation.metrics.driving_score import INFRACTION_KEYS, RULES, driving_score, infractions_per_km

EVENTS = {"collisions_vehicle": 2, "stop_infraction": 1, "scenario_timeouts": 1, "vehicle_blocked": 1}


@pytest.mark.parametrize(
    ("rules", "penalty"),
    [
        ("1.0", 0.6 * 0.6 * 0.8),
        ("longest6", 0.6 * 0.6),
        ("2.0", 0.6 * 0.6 * 0.8 * 0.7 * 0.85),
        ("Bench2Drive", 0.6 * 0.6 * 0.8 * 0.7),
        ("2.1", 1 / (1 + 0.7 + 0.7 + 0.25 + 0.4 + 0.2)),
    ],
)
def test_each_rule_set(rules, penalty):
    assert driving_score(80.0, EVENTS, 10.0, [50.0, 130.0], rules) == pytest.approx(80 * 0.9 * penalty)


@pytest.mark.parametrize(
    ("key", "factor", "weight"),
    [
        ("collisions_pedestrian", 0.5, 1.0),
        ("collisions_layout", 0.65, 0.6),
        ("red_light", 0.7, 0.4),
        ("yield_emergency_vehicle_infractions", 0.7, 0.4),
        ("route_dev", 1.0, 0.0),
    ],
)
def test_cost_of_one_event(key, factor, weight):
    assert driving_score(100.0, {key: 1}, 0.0, [], "2.0") == pytest.approx(100 * factor)
    assert driving_score(100.0, {key: 1}, 0.0, [], "2.1") == pytest.approx(100 / (1 + weight))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.floats(0, 100),
    st.dictionaries(st.sampled_from(INFRACTION_KEYS), st.integers(0, 5)),
    st.sampled_from(INFRACTION_KEYS),
    st.lists(st.floats(0, 300), max_size=4),
    st.sampled_from(list(RULES)),
)
def test_one_more_infraction_never_helps(completion, events, extra, speeds, rules):
    worse = events | {extra: events.get(extra, 0) + 1}
    before, after = (driving_score(completion, counts, 3.0, speeds, rules) for counts in (events, worse))
    assert 0 <= after <= before <= completion


def test_unknown_rules_are_refused():
    with pytest.raises(InputError, match=r"'longest'\. Did you mean 'longest6'"):
        driving_score(100.0, {}, 0.0, [], "longest")


def test_rates_are_total_events_over_total_distance():
    assert infractions_per_km([({"red_light": 1}, 10.0), ({"red_light": 2}, 990.0), ({}, 500.0)]) == {"red_light": 2.0}
    assert infractions_per_km([({"red_light": 1}, 0.0)]) == {}
