"""Study: ablation of how styles are made: by a language model, by the library, or by controller parameters."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from hdsim.io.files import write_text
from hdsim.recording.files import STYLES_FILE
from hdsim.routes.route import Route
from hdsim_drivers.llm.specs import DEFAULT_CHAT_MODEL
from hdsim_drivers.styles.library import NORMAL, library_program
from hdsim_drivers.styles.mix import parse_traffic
from hdsim_drivers.styles.style import MEASURES, Style
from hdsim_evaluation.metrics.driving_score import episode_score
from hdsim_evaluation.metrics.statistics import Estimate, bounded_mean
from hdsim_evaluation.verdicts import VERDICTS
from hdsim_evaluation.verdicts.crash import watched_forks
from hdsim_evaluation.verdicts.verdict import judge_collisions
from hdsim_scenarios.api import route_choice
from hdsim_sim.console import say
from hdsim_sim.episode import simulate
from hdsim_sim.hooks import Hook
from hdsim_sim.record import EpisodeRecord
from hdsim_sim.replay import Forks
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.spec import EpisodeSpec
from hdsim_sim.written_styles.style_set import StyleSet, gather_styles
from hdsim_validation.runner import Rows, StudyOptions, StudyResult, Target
from hdsim_validation.studies.drivers import controller_parameters
from hdsim_validation.studies.drivers.controller_parameters import STYLE_MEASURES, TunedStyleSet

TRAFFIC = "mixed"
DEFAULT_LLM = f"hf:{DEFAULT_CHAT_MODEL}"
ROUTES, REPEATS, FIT_STEPS = 20, 10, 8
QUICK = 2, 1, 1


class ScoredEpisode(NamedTuple):
    score: float
    failures: list[dict[str, Any]]
    other_crashes: int  # crashes that the stack had no part in
    km: float  # driven by all


class _TunedForks(Forks):
    """Forks that apply the controller parameters and their noise again, since the timeline does not hold those."""

    def __init__(self, episode: EpisodeRecord, style_set: StyleSet) -> None:
        self._hooks = style_set.hooks()
        super().__init__(episode, lambda: watched_forks(episode).go_to(0))

    def go_on(self, until: int, *hooks: Hook) -> None:
        super().go_on(until, *self._hooks, *hooks)


def _episode(settings: EpisodeSettings, route: Route, style_set: StyleSet) -> ScoredEpisode:
    episode = simulate(EpisodeSpec(settings, route, style_set=style_set))
    forks = _TunedForks(episode, style_set) if isinstance(style_set, TunedStyleSet) else None
    summary, judged = episode.summary, judge_collisions(episode, forks)
    failures = [{name: failure[name] for name in ("type", "place", "verdict", "to_fix")} for failure in judged]
    km = summary["vehicle_steps"] * summary["mean_speed"] * settings.dt / 1000.0
    return ScoredEpisode(episode_score(summary) or 0.0, failures, summary["collisions"] - len(judged), km)


def _tally(episodes: Sequence[ScoredEpisode], routes: Sequence[str]) -> dict[str, Any]:
    failures = [failure for episode in episodes for failure in episode.failures]
    useful = [failure for failure in failures if failure["to_fix"]]
    found = [float(any(failure in useful for failure in episode.failures)) for episode in episodes]
    rate, score = bounded_mean(found, routes, (0.0, 1.0)), bounded_mean([it.score for it in episodes], routes, (0, 100))
    assert rate and score
    return {
        "driving_score": asdict(score),
        "verdicts": {verdict: sum(failure["verdict"] == verdict for failure in failures) for verdict in VERDICTS},
        "preventable_rate": asdict(rate),
        "distinct_preventable": len({(failure["type"], failure["place"]) for failure in useful}),
        "preventable_types": dict(Counter(failure["type"] for failure in useful)),
        "other_crashes_per_100_km": 100.0 * sum(it.other_crashes for it in episodes) / sum(it.km for it in episodes),
    }


def _failure_table(tallies: dict[str, dict[str, Any]]) -> Rows:
    headings = "Episodes with a\npreventable one", "Distinct\npreventable", "Other crashes\nper 100 km"
    table = [["Drivers", "Driving score", *VERDICTS, *headings]]
    for arm, it in tallies.items():
        score, rate = f"{Estimate(**it['driving_score']):.1f}", f"{Estimate(**it['preventable_rate']):.1%}"
        others = f"{it['other_crashes_per_100_km']:.1f}"
        table.append([arm, score, *map(str, it["verdicts"].values()), rate, str(it["distinct_preventable"]), others])
    return table


def _measured(arms: dict[str, StyleSet], names: Sequence[str], seed: int) -> dict[str, dict[str, float]]:
    measured = {}
    for name, arm in [(NORMAL, NORMAL), *((name, arm) for name in names for arm in arms if arm != NORMAL)]:
        style_set = arms[arm]
        style = style_set.styles.get(name) or Style(program=library_program(name))
        parameters = style_set.parameters[name] if isinstance(style_set, TunedStyleSet) else None
        values = controller_parameters.style_measures(style, seed, parameters)
        measured[name if arm == NORMAL else f"{name}, {arm}"] = {str(it): float(np.mean(values[it])) for it in values}
    return measured


def run(options: StudyOptions) -> StudyResult:
    route_count, repeats, steps = QUICK if options.quick else (ROUTES, REPEATS, FIT_STEPS)
    fitting_seed, measuring_seed, *seeds = options.seeds(2 + route_count * repeats)
    settings = EpisodeSettings(stack="basic", traffic=TRAFFIC, seed=options.seed)
    names, llm = parse_traffic(TRAFFIC).names, options.llm or DEFAULT_LLM
    say(f"Writing the styles with '{llm}'.")
    written = gather_styles(settings.model_copy(update={"llm": llm, "llm_fallback": True}))
    write_text(options.folder / STYLES_FILE, written.json())
    say("Fitting controller parameters to the library's style measures.")
    fits = [(Style(program=library_program(name)), fitting_seed, steps) for name in names]
    fitted = dict(zip(names, options.call_all("Styles", controller_parameters.fit_parameters, fits), strict=True))
    tuned = TunedStyleSet({name: it.style for name, it in fitted.items()}, parameters=fitted)
    arms = {NORMAL: StyleSet(), "model": written, "library": StyleSet(), "parameters": tuned}
    measured = _measured(arms, names, measuring_seed)

    routes = [route for _, route in route_choice(settings, route_count).routes()] * repeats
    tallies = {}
    for arm, style_set in arms.items():
        own = settings.model_copy(update={"traffic": NORMAL if arm == NORMAL else TRAFFIC})
        calls = [(own.model_copy(update={"seed": seed}), it, style_set) for it, seed in zip(routes, seeds, strict=True)]
        tallies[arm] = _tally(options.call_all(arm, _episode, calls), [route.id for route in routes])

    style_table = [["Style, drivers", *(f"{name}\n{MEASURES[name].unit}" for name in STYLE_MEASURES)]]
    style_table += [[name, *(f"{value:.2f}" for value in row.values())] for name, row in measured.items()]
    stood_in = [name for name, style in written.styles.items() if style.fallback]
    by_library = f"the library wrote {', '.join(stood_in) or 'none'}"
    target = Target(f"'{llm}' wrote every style itself", by_library, not stood_in)
    results = {"llm": llm, "notes": written.notes, "episodes": len(routes), "measures": measured, "failures": tallies}
    results["parameters"] = {name: it._asdict() for name, it in fitted.items()}
    return StudyResult(results, [style_table, _failure_table(tallies)], [target])
