"""The encounters of a finished search, as specifications that another stack can be run on."""

from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from hdsim.errors import InputError
from hdsim_evaluation.campaign.modes import search_plan
from hdsim_evaluation.campaign.plan import Job, Outcome
from hdsim_evaluation.campaign_file import Campaign
from hdsim_evaluation.findings import NO_FINDINGS
from hdsim_evaluation.search.space import SEARCH_DEFAULTS
from hdsim_sim.flags import FLAG_PATHS, flag_values, settings_from_flags
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.timeline import Alarm


def settings_of(campaign: Campaign) -> EpisodeSettings:
    usual = flag_values(EpisodeSettings()) | {"traffic": campaign["flags"].get("traffic")}
    usual |= SEARCH_DEFAULTS
    given = {flag: value for flag, value in campaign["flags"].items() if flag in FLAG_PATHS and value != usual[flag]}
    return settings_from_flags(given | {"stack_process": campaign["flags"].get("stack_process")})


def encounters_of(folder: Path, campaign: Campaign, keys: Collection[str]) -> dict[str, EpisodeSpec]:
    """Those with these keys that can still be had.

    A stored timeline ends where its episode did, and `--no-record` stores none. So unless all are whole, the search is
    followed again through its stored findings, which takes no simulation. Failing that, what was stored has to do.
    """
    found, whole = dict[str, EpisodeSpec](), set[str]()
    for row in (row for row in campaign["episodes"] if row["key"] in keys):
        with suppress(InputError):
            episode = SavedEpisode(folder / row["path"])
            timeline = tuple(done for done in episode.timeline if not isinstance(done, Alarm))
            job = Job("", EpisodeSpec(episode.settings, episode.route, timeline, episode.programs))
            if job.key == row["key"]:
                whole.add(row["key"])
            if job.map_digest == episode.summary["map"]["digest"]:
                found[row["key"]] = job.spec
    if len(whole) < len(keys):
        with suppress(InputError):
            for job in _proposed(folder, campaign):
                found |= {job.key: job.spec} if job.key in keys else {}
    return found


def _proposed(folder: Path, campaign: Campaign) -> Iterator[Job]:
    """The search's jobs, for as long as they are those of the campaign. Another release or map gives others."""
    flags, rows = campaign["flags"], iter(campaign["episodes"])
    settings = settings_of(campaign).model_copy(update={"stack": "basic", "stack_args": {}, "monitor": None})
    if not {"search", "budget", "traffic", "routes"} <= flags.keys():
        return
    given = flags["search"], flags["budget"], flags["traffic"] or None, flags["routes"], flags.get("director")
    plan = search_plan(settings, *given)
    latest = deque[Outcome](maxlen=plan.largest_batch)
    for batch in plan.batches(latest):
        for job in batch:
            if (row := next(rows, None)) is None or job.key != row["key"]:
                return
            yield job
            saved = SavedEpisode(folder / row["path"])
            findings = None if row["status"] == "simulator_error" else saved.findings
            latest.append(Outcome(job, saved.summary, NO_FINDINGS | (findings or NO_FINDINGS)))
