"""The groups into which failures fall, and the group that a failure's type and rule give without any experiment."""

from collections.abc import Mapping
from typing import Any

AVOIDED, MILDER, SAME = "avoided", "milder", "same"  # the crash, in an experiment
UNAVOIDABLE = "unavoidable_"  # and the type of the crash

TITLES = {
    "ignores_traffic": "It does not brake for other road users",
    "misses_pedestrians": "It responds to a pedestrian later than to a car, or not at all",
    "misses_two_wheelers": "It responds to a cyclist or a motorcycle later than to a car, or not at all",
    "misses_long_vehicles": "It responds to a long vehicle later than to cars, or not at all",
    "misses_small_objects": "It responds to what is small later than to a car, or not at all",
    "misses_standing_objects": "It responds late to what stands still, or not at all",
    "misses_parked_vehicles": "It responds late to a parked vehicle, a wreck or an obstacle, or not at all",
    "misses_one_among_many": "It overlooks one road user among several",
    "blind_on_the_left": "It anticipates nothing from the left",
    "blind_on_the_right": "It anticipates nothing from the right",
    "no_anticipation": "It responds only to what is in its path already",
    "narrow_view": "It does not respond to what is well to its side",
    "forgets_hidden": "It forgets a road user who is hidden for a moment",
    "late_for_hidden": "It does not allow for what it cannot see",
    "short_range": "It responds only at short range",
    "slow_response": "It is slow to respond",
    "weak_braking": "It does not use its full brakes",
    "releases_brake": "It lets go of the brake too soon",
    "speeding": "It drives too fast",
    "follows_too_closely": "It follows too closely",
    "passes_too_closely": "It leaves too little room at its side",
    "runs_red_lights": "It runs red lights",
    "runs_stop_signs": "It runs stop signs",
    "does_not_give_way": "It does not give way",
    "turns_across_traffic": "It turns across oncoming traffic",
    "unsafe_lane_change": "It changes lane into somebody's way",
    "leaves_its_lane": "It leaves its lane",
    "reverses_blindly": "It reverses into others",
    "brakes_needlessly": "It slows abruptly or needlessly, and is hit",
    "late_for_standing": "It brakes too late for what stands in its way",
    "late_for_leader": "It brakes too late for a vehicle ahead",
    "late_for_cut_ins": "It responds too late to somebody who cuts in",
    "late_for_crossing": "It responds too late to crossing traffic",
    "late_for_oncoming": "It responds too late to oncoming traffic",
    "late_for_pedestrians": "It responds too late to pedestrians",
}

# Rules that the stack breaks by itself, whoever is there.
OWN_RULES = {
    "red light": "runs_red_lights",
    "stop sign": "runs_stop_signs",
    "reversing": "reverses_blindly",
    "wrong side": "leaves_its_lane",
    "left the road": "leaves_its_lane",
    "scenery": "leaves_its_lane",
    "abrupt braking": "brakes_needlessly",
    "needless stop": "brakes_needlessly",
}
_BY_RULE = OWN_RULES | {
    "lane change": "unsafe_lane_change",
    "pulling out": "unsafe_lane_change",
    "give way": "does_not_give_way",
    "speeding": "speeding",
}
_BY_TYPE = {
    "pedestrian": "late_for_pedestrians",
    "obstacle": "late_for_standing",
    "lead_stopped": "late_for_standing",
    "lead_braking": "late_for_leader",
    "lead_slower": "late_for_leader",
    "struck_from_behind": "brakes_needlessly",
    "oncoming": "late_for_oncoming",
    "own_lane_change": "unsafe_lane_change",
    "cut_in": "late_for_cut_ins",
}


def group_by_type(failure: Mapping[str, Any]) -> str:
    rule, type_ = failure["evidence"]["rule"], failure["type"]
    if not failure["to_fix"]:
        return f"{UNAVOIDABLE}{type_}"[:60]
    if (rule, type_) == ("give way", "turn_across_path"):
        return "turns_across_traffic"
    return _BY_RULE.get(rule) or _BY_TYPE.get(type_, "late_for_crossing")


def title_of(group: str) -> str:
    if group.startswith(UNAVOIDABLE):
        return f"Unavoidable: {group.removeprefix(UNAVOIDABLE).replace('_', ' ')}"
    return TITLES.get(group, group.replace("_", " ").capitalize())
