"""Summarises a campaign's episodes: the figures of each traffic, notes for the reader, and the command line."""

import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from hdsim_drivers.llm.ledger import Ledger
from hdsim_evaluation.campaign.modes import METHODS
from hdsim_evaluation.campaign.plan import Plan
from hdsim_evaluation.campaign_file import CANNOT_RUN, FORMAT, STACK_FAULTS, Campaign, Row, TrafficSummary
from hdsim_evaluation.metrics.driving_score import MIN_SPEED, OUTSIDE_LANES, infractions_per_km
from hdsim_evaluation.metrics.statistics import Estimate, bounded_mean
from hdsim_evaluation.search.coverage import coverage_of
from hdsim_evaluation.search.space import SEARCH_DEFAULTS
from hdsim_sim.flags import flag_values, spelled
from hdsim_sim.results_folder import LEDGER_FILE
from hdsim_sim.settings import EpisodeSettings

_DEFAULTS = flag_values(EpisodeSettings(stack_process=True))

Draw = tuple[int, int]  # a route and a repeat, which have one seed in every traffic


def summarise(folder: Path, plan: Plan, rows: Collection[Row], episode_notes: list[str]) -> Campaign:
    """The content of campaign.json, with no gate applied yet."""
    usage = Ledger(path=folder / LEDGER_FILE).total if (folder / LEDGER_FILE).exists() else None
    first = _scores(rows, plan.traffics[0]) if plan.traffics else {}
    campaign: Campaign = {
        "format": FORMAT,
        "mode": plan.mode,
        "command": plan.command or _stress_command(plan.flags()),
        "flags": plan.flags(),
        "notes": [*plan.notes, *_fault_notes(rows), *episode_notes] + [f"Model use in all: {usage}."] * bool(usage),
        "llm_usage": usage._asdict() if usage else None,
        "gate": None,
        "traffics": [_traffic_summary(rows, name, first if n else {}) for n, name in enumerate(plan.traffics)],
        "episodes": rows,
    }
    if plan.offer:
        campaign["coverage"] = coverage_of(plan.offer, rows)
    if plan.sweeps:
        campaign["sweeps"] = list(plan.sweeps)
    return campaign


def _scores(rows: Collection[Row], traffic: str) -> dict[Draw, float]:
    """One traffic's scores. A route's repeats follow one another, so a route is known by the number of its first."""
    numbered = enumerate(row for row in rows if row["traffic"] == traffic)
    scores = {(number - row["repeat"], row["repeat"]): row["driving_score"] for number, row in numbered}
    return {draw: score for draw, score in scores.items() if score is not None}


def _estimate(values: dict[Draw, float], lowest: float) -> Estimate | None:
    return bounded_mean(list(values.values()), [route for route, _ in values], (lowest, 100.0))


def _traffic_summary(rows: Collection[Row], traffic: str, first: dict[Draw, float]) -> TrafficSummary:
    def scored() -> Iterator[Row]:
        return (row for row in rows if row["traffic"] == traffic and row["driving_score"] is not None)

    scores, total = _scores(rows, traffic), defaultdict[str, float](float)
    for row in scored():
        for name in ("simulated_s", "route_completion", "distance_m", "speeding_s"):
            total[name] += row[name] or 0.0
    comfortable = [row["comfort"]["comfortable"] for row in scored() if row["comfort"]]
    rates = infractions_per_km((row["infractions"], row["distance_m"] or 0.0) for row in scored())
    return TrafficSummary(
        traffic=traffic,
        driving_score=_estimate(scores, 0.0),
        difference=_estimate({draw: scores[draw] - first[draw] for draw in scores if draw in first}, -100.0),
        route_completion=total["route_completion"] / len(scores) if scores else None,
        collisions=sum(len(row["failures"]) for row in scored()),
        distance_km=total["distance_m"] / 1000,
        infractions_per_km={key: rate for key, rate in rates.items() if rate and key not in (MIN_SPEED, OUTSIDE_LANES)},
        speeding_percent=100 * total["speeding_s"] / total["simulated_s"] if total["simulated_s"] else None,
        statuses=dict(Counter(row["status"] for row in rows if row["traffic"] == traffic)),
        violations=sum(len(row["violations"]) for row in scored()),
        comfortable_percent=100 * sum(comfortable) / len(comfortable) if comfortable else None,
    )


def _fault_notes(rows: Collection[Row]) -> Iterator[str]:
    if faults := sum(row["status"] in STACK_FAULTS for row in rows):
        yield (
            f"The stack failed or gave no answer in {faults} of {len(rows)} episodes. "
            "Each is scored as far as it got, and the report has its traceback."
        )
    refused = [(row.get("case"), error) for row in rows if (error := row["error"] or "").startswith(CANNOT_RUN)]
    if refused:
        first = f"{refused[0][0]}: {refused[0][1].removeprefix(CANNOT_RUN)}"
        yield f"{len(refused)} of {len(rows)} episodes could not be set up, and tested nothing. The first is {first}"
    if faults := sum(row["status"] == "simulator_error" for row in rows) - len(refused):
        yield f"The simulator failed in {faults} of {len(rows)} episodes. They are left out of all figures."


def _stress_command(flags: dict[str, Any]) -> str:
    defaults = _DEFAULTS | (SEARCH_DEFAULTS if flags.get("search") in METHODS and "scenarios" not in flags else {})
    changed = {flag: value for flag, value in flags.items() if flag != "scenarios" and value != defaults.get(flag)}
    return command_line(["stress", *flags.get("scenarios", ())], changed)


def command_line(command: list[str], flags: dict[str, Any]) -> str:
    """The `hdsim` command with these flags, as it is typed in a shell."""
    words = ["hdsim", *command]
    for flag, value in flags.items():
        if isinstance(value, bool):
            words.append(spelled(flag if value else f"no_{flag}"))
            continue
        if isinstance(value, dict):
            value = [f"{key}={json.dumps(each)}" for key, each in value.items()]
        for each in value if isinstance(value, list | tuple) else [value]:
            words += [spelled(flag), str(each)]
    return shlex.join(words)
