"""Saves go-or-wait choices at blind spots as ordinary campaigns. The vehicle with priority is the stack under test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hdsim_agents_lab.v2v.task.rounds import Round
from hdsim_evaluation.api import run_plan
from hdsim_evaluation.campaign.plan import Job, Plan, episode_path
from hdsim_evaluation.campaign_file import digest
from hdsim_evaluation.executors.options import ExecutorOptions
from hdsim_scenarios.base import Scenario
from hdsim_sim.hooks import Point, Probe
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec

CAMPAIGNS_FOLDER = "campaigns"


@dataclass(eq=False)
class RecordedRound(Scenario):
    name: str
    digest: str  # the same whatever the driver did, so that `hdsim compare` pairs the round across campaigns
    spec: EpisodeSpec
    curve: Sequence[Point] = ()

    def settings(self, flags: Mapping[str, Any]) -> EpisodeSettings:
        return self.spec.settings

    def episode(self, settings: EpisodeSettings, quantiles: Sequence[float] | None = None) -> EpisodeSpec:
        probe = Probe()
        probe.points += self.curve
        return replace(self.spec, settings=settings, hooks=lambda _: [probe], scenario={"name": self.name})


def recorded(
    label: str, played: Round, path: tuple[bool, ...], goes: bool, asked: Sequence[int], curve: Sequence[Point] = ()
) -> RecordedRound:
    """A played round as a scenario, named after the round and whoever was asked."""
    styles = {each.actor: each.style for each, _ in played.spec.peers}
    whom = ", ".join(f"car {peer} ({styles[peer]})" for peer in asked) or "nobody"
    spec = played.episode(path, goes, chosen="go" if goes else "wait", notes={"asked": list(asked)})
    name = f"{label}: car {played.actor} asks {whom}, and {'goes' if goes else 'waits'}"
    return RecordedRound(name, digest(label), spec, curve)


def write_campaigns(
    folder: Path, by_method: Mapping[str, Sequence[RecordedRound]], command: str
) -> list[dict[str, Any]]:
    """Write a campaign for each selector or policy that has rounds. Returns a row on each, for the study's page."""
    return [_campaign(folder, method, sources, command) for method, sources in by_method.items() if sources]


def _campaign(folder: Path, method: str, sources: Sequence[RecordedRound], command: str) -> dict[str, Any]:
    jobs = [
        Job(episode_path(number, each.name.partition(":")[0]), EpisodeSpec(each.spec.settings), scenario=each)
        for number, each in enumerate(sources)
    ]
    note = (
        f"These rounds of {method} were picked because some method collided in them, so they say nothing of rates. "
        "The stack has priority. A cause is sought with the other driver's recorded choice left as it was."
    )
    settings = EpisodeSettings(map=jobs[0].settings.map, stack=jobs[0].settings.stack)
    plan = Plan("cases", settings, {}, {}, len(jobs), lambda _: iter([jobs]), notes=[note], command=command)
    path = f"{CAMPAIGNS_FOLDER}/{method}"
    episodes = run_plan(
        plan, folder / path, overwrite=True, executor_options=ExecutorOptions(workers=1), explain="distinct"
    ).episodes
    verdicts = [failure["verdict"] for episode in episodes for failure in episode["failures"]]
    faults = sum(episode["status"] == "simulator_error" for episode in episodes)
    return {"method": method, "path": path, "rounds": len(jobs), "verdicts": verdicts, "simulator_errors": faults}
