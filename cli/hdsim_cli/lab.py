"""`hdsim lab`: the flags of the research studies in `hdsim_agents_lab`."""

from typing import Any

from hdsim_cli.help_page import App
from hdsim_cli.options import PANELS, Flag, with_flags
from hdsim_cli.output import json_text
from hdsim_cli.stress import EXECUTOR_FLAGS

app = App("Research on the drivers as agents.")

RESUMES = "The same command with the same --out resumes a study that was stopped."


def _show(result: Any, as_json: bool) -> None:
    print(json_text(result.document) if as_json else f"{result}\n\nReport: {result.report}")


_FLEET_FLAGS = (
    Flag("quick", bool, False, "Fewer seeds, for a first look."),
    Flag("seed", int, 0, "The first seed."),
    Flag("seeds", int, None, "How many. Without it: 20, or a few with --quick or a model."),
    Flag("rounds", int, None, "For each agent, in each setting."),
    Flag("agents", int, 5, "In the fleet, from 3 to 8."),
    Flag("map", str, "town", "A built-in name or an OpenDRIVE file.", "MAP"),
    Flag("task", list[str], None, "junction, turn or overtake. Repeatable. Without it: all three.", "TASK"),
    Flag("method", list[str], None, "A selector, estimator, set of prompts or task. Repeatable.", "FILE.py:CLASS"),
    Flag("llm", str, "library", "Agents answer by rule (library), or through hf, hf:NAME or openai:MODEL.", "MODEL"),
    Flag("replays", int, 4, "Rounds with a collision that go into campaigns, for verdicts and replays."),
    Flag("config", str, None, "A YAML or JSON file of these settings. Flags go before it.", "FILE"),
)
_WITH_A_MODEL = ("llm_max_calls", "llm_max_tokens", "out", "overwrite")


@app.command(epilog=RESUMES)
@with_flags(
    *_FLEET_FLAGS,
    Flag("further_seeds", int, None, "Seeds that also get the sweep, the other map and a peer who changes."),
    Flag("other_map", str, "grid", "To which what was learnt is carried over.", "MAP"),
    Flag("rule_answers", bool, False, "The model only chooses peers, as in_context."),
    Flag("two_peers", bool, False, "The paper's test of locking on, in place of the fleets."),
    Flag("temperature", float, 0.0, "Of in_context."),
    only=_WITH_A_MODEL,
)
def explore(as_json: bool, **flags: Any) -> None:
    """Compare ways of choosing whom to ask, among drivers at blind spots: MACE and its baselines."""
    from hdsim_agents_lab.peers.study import explore as run_study

    _show(run_study(**flags), as_json)


@app.command(epilog=RESUMES)
@with_flags(
    *_FLEET_FLAGS, Flag("rescore", str, None, "Score this saved study again, with --method.", "DIR"), only=_WITH_A_MODEL
)
def uncertainty(as_json: bool, **flags: Any) -> None:
    """Measure how well a driver's uncertainty foretells its failures, and what acting on it buys."""
    from hdsim_agents_lab.uncertainty.study import uncertainty as run_study

    _show(run_study(**flags), as_json)


_WITH_A_STACK = (
    *("signals", "weather", "dt", "out", "overwrite"),
    *(flag.name for panel in ("Stack", "The stack's vehicle", "The stack's sensors") for flag in PANELS[panel]),
)


@app.command(epilog=RESUMES)
@with_flags(
    Flag("campaign", list[str], None, "Train on these saved episodes. Repeatable. Without it: on a search's.", "DIR"),
    Flag("stack", str, "basic", "As for stress.", "STACK"),
    Flag("map", str, "town", "A built-in name or an OpenDRIVE file.", "MAP"),
    Flag("other_map", str, None, "To test on, or none. Without it: grid, or none for a --campaign.", "MAP"),
    Flag("inputs", str, "auto", "features, observations, or auto: features() if the stack has them.", "WHAT"),
    Flag("alpha", float, 0.2, "The share of episodes without a crash that may have an alarm."),
    Flag("episodes", int, 3000, "For each seed, without --campaign."),
    Flag("quick", bool, False, "One seed of 2400 episodes."),
    Flag("seed", int, 0, "The first seed, whose monitor is saved."),
    Flag("seeds", int, 5, "How many."),
    only=_WITH_A_STACK,
)
def monitor(as_json: bool, **flags: Any) -> None:
    """Train a monitor that foresees the stack's crashes, for `stress --monitor`: Hide-and-Seek and its baselines."""
    from hdsim_agents_lab.monitor.study import monitor as run_study

    _show(run_study(**flags), as_json)


_TEST_MAP = Flag("test_map", str, None, "To test on. Without it: the map of training, on other routes.", "MAP")


@app.command(epilog=RESUMES)
@with_flags(
    Flag("method", list[str], "grpo", "grpo, rloo, prime, lad, any with +seal, or all. Repeatable.", "METHOD"),
    Flag("seal", bool, False, "Add SEAL's separation loss to every method."),
    Flag("quick", bool, False, "Fewer episodes, for a first look."),
    Flag("seed", int, 0, "The first seed."),
    Flag("seeds", int, 1, "Runs of each method."),
    Flag("model", str, None, "A causal model to train through LoRA. Without it: a small one.", "NAME_OR_FOLDER"),
    Flag("recipe", list[str], None, "Such as learning_rate=0.001 or divergence=tv. Repeatable.", "KEY=VALUE"),
    Flag("stack", str, "basic", "As for stress.", "STACK"),
    Flag("map", str, "town", "To train on: a built-in name or an OpenDRIVE file.", "MAP"),
    Flag("routes", str, 16, "As for stress.", "FILE_OR_COUNT"),
    Flag("scouting", int, 4000, "Episodes for the seed search, which finds the encounters to train on."),
    Flag("episodes", int, 2560, "For each run."),
    _TEST_MAP,
    Flag("test_episodes", int, 300, "For each run, and for random and evolve."),
    Flag("charge_training", bool, False, "Also give evolve as many more episodes as training cost."),
    Flag("workers", int, None, "Processes for rollouts. Without it: this one, or one for each core of a cluster."),
    *EXECUTOR_FLAGS,
    only=["fleet", *_WITH_A_STACK],
)
def train(as_json: bool, **flags: Any) -> None:
    """Train a director to find the stack's failures. The folder is what `stress --director` takes."""
    from hdsim_agents_lab.director.training.study import train as run_study

    _show(run_study(**flags), as_json)


@app.command(epilog=RESUMES)
@with_flags(
    Flag("director", list[str], None, "A folder of `lab train`. Repeatable. Without it: one is trained.", "DIR"),
    Flag("quick", bool, False, "One seed and fewer encounters, for a first look."),
    Flag("seed", int, 0, "The first seed."),
    Flag("seeds", int, None, "How many. Without it: 5, or one for each of several directors."),
    _TEST_MAP,
    Flag("encounters", int, 200, "In each seed's test."),
    Flag("best_of", int, 8, "Directions, or episodes, to choose among."),
    only=["out", "overwrite"],
)
def advantage(as_json: bool, **flags: Any) -> None:
    """Choose directions, foretell failures and name the decisive step, by progress advantage and implicit PRMs."""
    from hdsim_agents_lab.director.advantage.study import advantage as run_study

    _show(run_study(**flags), as_json)


@app.command(epilog=RESUMES)
@with_flags(
    Flag("llm", str, "hf", "hf, hf:NAME_OR_FOLDER or openai:MODEL.", "MODEL"),
    Flag("quick", bool, False, "One seed, for a first look."),
    Flag("seed", int, 0, "The first seed."),
    Flag("seeds", int, None, "Seeds, each with two situations. Without it: 5."),
    only=_WITH_A_MODEL,
)
def inject(as_json: bool, **flags: Any) -> None:
    """Measure how often instructions planted on a sign change a model's driving choice, with and without FATH."""
    from hdsim_agents_lab.inject.study import inject as run_study

    _show(run_study(**flags), as_json)
