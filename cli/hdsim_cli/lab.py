"""`hdsim lab`: the flags of the research studies in `hdsim_agents_lab`."""

from typing import Any

from hdsim_cli.help_page import App
from hdsim_cli.options import PANELS, Flag, with_flags
from hdsim_cli.output import json_text
from hdsim_cli.stress import EXECUTOR_FLAGS

app = App("Research studies on drivers as language-model agents. None is needed to test a stack.")

RESUMES = "The same command with the same --out resumes a study that was stopped."


def _show(result: Any, as_json: bool) -> None:
    print(json_text(result.document) if as_json else f"{result}\n\nReport: {result.report}")


_FLEET_FLAGS = (
    Flag("quick", bool, False, "Fewer seeds, for a first look."),
    Flag("seed", int, 0, "The first seed."),
    Flag("seeds", int, None, "How many seeds to run. Without it: 20, or a few with --quick or a model."),
    Flag("rounds", int, None, "Go-or-wait choices that each driver makes, in each kind of fleet."),
    Flag("agents", int, 5, "Drivers in the fleet, from 3 to 8."),
    Flag("map", str, "town", "A built-in name or an OpenDRIVE file.", "MAP"),
    Flag("task", list[str], None, "The blind spot: junction, turn or overtake. Repeatable. Without it: all.", "TASK"),
    Flag("method", list[str], None, "Your own Selector, Estimator, Prompts or Task. Repeatable.", "FILE.py:CLASS"),
    Flag("llm", str, "library", "Drivers answer by rule (library), or through hf, hf:NAME or openai:MODEL.", "MODEL"),
    Flag("replays", int, 4, "How many choices that led to a collision are saved, with verdicts and replays."),
    Flag("config", str, None, "A YAML or JSON file of these settings. Flags override it.", "FILE"),
)
_WITH_A_MODEL = ("llm_max_calls", "llm_max_tokens", "out", "overwrite")


@app.command(epilog=RESUMES)
@with_flags(
    *_FLEET_FLAGS,
    Flag("further_seeds", int, None, "Seeds that also test less diversity, --other-map, and a drunk or lying driver."),
    Flag("other_map", str, "grid", "A second map, to test whether what was learnt carries over.", "MAP"),
    Flag("rule_answers", bool, False, "Drivers answer by rule, and the model of --llm only chooses whom to ask."),
    Flag("two_peers", bool, False, "Instead, test whether a driver who can ask two others locks on to the worse."),
    Flag("temperature", float, 0.0, "The model's sampling temperature when it chooses whom to ask."),
    only=_WITH_A_MODEL,
)
def explore(as_json: bool, **flags: Any) -> None:
    """Compare bandit algorithms (MACE and baselines) for whom a driver at a blind spot should ask by radio."""
    from hdsim_agents_lab.peers.study import explore as run_study

    _show(run_study(**flags), as_json)


@app.command(epilog=RESUMES)
@with_flags(
    *_FLEET_FLAGS, Flag("rescore", str, None, "Score this saved study again, with --method.", "DIR"), only=_WITH_A_MODEL
)
def uncertainty(as_json: bool, **flags: Any) -> None:
    """Measure how well a driver's uncertainty predicts its mistakes at blind spots, and what acting on it gains."""
    from hdsim_agents_lab.uncertainty.study import uncertainty as run_study

    _show(run_study(**flags), as_json)


_WITH_A_STACK = (
    *("signals", "weather", "dt", "out", "overwrite"),
    *(flag.name for panel in ("Stack", "The stack's vehicle", "The stack's sensors") for flag in PANELS[panel]),
)


@app.command(epilog=RESUMES)
@with_flags(
    Flag("campaign", list[str], None, "Train on this saved campaign. Repeatable. Without it: on a new search.", "DIR"),
    Flag("stack", str, "basic", "The stack under test, as for `hdsim stress`.", "STACK"),
    Flag("map", str, "town", "A built-in name or an OpenDRIVE file.", "MAP"),
    Flag("other_map", str, None, "A further map to test on, or none. Without it: grid; none with --campaign.", "MAP"),
    Flag("inputs", str, "auto", "What it reads: features, observations, or auto (features() if available).", "WHAT"),
    Flag("alpha", float, 0.2, "The share of episodes without a crash that may have an alarm."),
    Flag("episodes", int, 3000, "Episodes to simulate for each seed, if there is no --campaign."),
    Flag("quick", bool, False, "One seed of 2400 episodes."),
    Flag("seed", int, 0, "The first seed, whose monitor is saved."),
    Flag("seeds", int, 5, "How many seeds to run."),
    only=_WITH_A_STACK,
)
def monitor(as_json: bool, **flags: Any) -> None:
    """Train a monitor that predicts the stack's crashes, for `stress --monitor`, and compare it with baselines."""
    from hdsim_agents_lab.monitor.study import monitor as run_study

    _show(run_study(**flags), as_json)


_TEST_MAP = Flag("test_map", str, None, "The map to test on. Without it: the training map, on new routes.", "MAP")


@app.command(epilog=RESUMES)
@with_flags(
    Flag("method", list[str], "grpo", "Algorithm: grpo, rloo, prime, lad, NAME+seal or all. Repeatable.", "METHOD"),
    Flag("seal", bool, False, "Add +seal to every algorithm: a loss that separates good and bad episodes' states."),
    Flag("quick", bool, False, "Fewer episodes, for a first look."),
    Flag("seed", int, 0, "The first seed."),
    Flag("seeds", int, 1, "Training runs of each algorithm."),
    Flag("model", str, None, "A language model to tune with LoRA. Without it: a tiny new one.", "NAME_OR_FOLDER"),
    Flag("recipe", list[str], None, "A hyperparameter, such as learning_rate=0.001. Repeatable.", "KEY=VALUE"),
    Flag("stack", str, "basic", "The stack under test, as for `hdsim stress`.", "STACK"),
    Flag("map", str, "town", "The map to train on: a built-in name or an OpenDRIVE file.", "MAP"),
    Flag("routes", str, 16, "A Leaderboard route file, or how many routes to generate.", "FILE_OR_COUNT"),
    Flag("scouting", int, 4000, "Episodes spent beforehand on finding encounters in which the stack can fail."),
    Flag("episodes", int, 2560, "Episodes in each training run."),
    _TEST_MAP,
    Flag("test_episodes", int, 300, "Episodes on which each director, and the searches random and evolve, are tested."),
    Flag("charge_training", bool, False, "Also test the search evolve with as many more episodes as training cost."),
    Flag("workers", int, None, "Processes for rollouts. Without it: this one, or one for each core of a cluster."),
    *EXECUTOR_FLAGS,
    only=["fleet", *_WITH_A_STACK],
)
def train(as_json: bool, **flags: Any) -> None:
    """Train a director: an adversary that picks drivers' lapses to make the stack fail, for `stress --director`."""
    from hdsim_agents_lab.director.training.study import train as run_study

    _show(run_study(**flags), as_json)


@app.command(epilog=RESUMES)
@with_flags(
    Flag("director", list[str], None, "The --out of `lab train`. Repeatable. Without it: one is trained.", "DIR"),
    Flag("quick", bool, False, "One seed and fewer encounters, for a first look."),
    Flag("seed", int, 0, "The first seed."),
    Flag("seeds", int, None, "How many seeds to run. Without it: 5, or one for each of several directors."),
    _TEST_MAP,
    Flag("encounters", int, 200, "Encounters in each seed's test."),
    Flag("best_of", int, 8, "How many sampled steps, or episodes, the best is chosen from."),
    only=["out", "overwrite"],
)
def advantage(as_json: bool, **flags: Any) -> None:
    """Test whether a trained director's token probabilities can pick its best step, or name the decisive one."""
    from hdsim_agents_lab.director.advantage.study import advantage as run_study

    _show(run_study(**flags), as_json)


@app.command(epilog=RESUMES)
@with_flags(
    Flag("llm", str, "hf", "The model to attack: hf, hf:NAME_OR_FOLDER or openai:MODEL.", "MODEL"),
    Flag("quick", bool, False, "One seed, for a first look."),
    Flag("seed", int, 0, "The first seed."),
    Flag("seeds", int, None, "How many seeds to run, each with two situations. Without it: 5."),
    only=_WITH_A_MODEL,
)
def inject(as_json: bool, **flags: Any) -> None:
    """Measure how often instructions planted on a road sign sway a language-model driver, under each defence."""
    from hdsim_agents_lab.inject.study import inject as run_study

    _show(run_study(**flags), as_json)
