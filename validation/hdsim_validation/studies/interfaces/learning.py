"""Study: the Gymnasium environment's speed beside highway-env's, and whether its task can be learnt."""

import time
from collections import Counter
from collections.abc import Callable
from importlib.metadata import version
from statistics import fmean, median, stdev
from typing import Any, NamedTuple

import numpy as np

from hdsim.errors import require_extra
from hdsim_sim.console import say
from hdsim_validation.bench.simulators import highway_env
from hdsim_validation.bench.timing import in_turns, paired_ratios, spread
from hdsim_validation.runner import StudyOptions, StudyResult, Target

VEHICLES = 50
LEAST_RATIO = 50.0
ROUTES = 48
TRAINING = {"map": "town", "vehicles": 10, "duration": 20.0, "routes": ROUTES}
EVERY_STEP = {"simulation_frequency": 10, "policy_frequency": 10}
CONTINUOUS = {"action": {"type": "ContinuousAction"}}
IDLE = 1  # highway-env's discrete action for keeping lane and speed

Policy = Callable[[Any], Any]


class Contender(NamedTuple):
    env: Any
    policy: Policy
    step_seconds: float  # simulated
    steps: int  # in each timed run


def run(options: StudyOptions) -> StudyResult:
    require_extra("The study 'learning'", "gym,bench", "highway_env", "pettingzoo")
    speed, learnt = _speed(options), _learnability(options)
    return StudyResult(speed.results | learnt.results, parts=[speed, learnt])


def _contenders(share: float) -> dict[str, Contender]:
    """The environments to time. Each policy keeps its lane, so that resets take a usual share of the time."""
    import gymnasium

    from hdsim_scenarios.learning import ENV_ID, FEATURES

    speed, limit, aim = (FEATURES.index(name) for name in ("speed", "speed_limit", "route_10_left"))

    def keep_lane(seen: Any) -> tuple[float, float]:
        return 9 * (0.8 * seen[limit] - seen[speed]), 2 * seen[aim]

    def ours(road_map: str) -> Contender:
        env = gymnasium.make(ENV_ID, map=road_map, vehicles=VEHICLES, duration=40.0)
        return Contender(env, keep_lane, 0.1, int(4000 * share))

    def theirs(name: str, config: dict[str, Any], steps: int) -> Contender:
        env = highway_env(name, VEHICLES, **config)
        policy = (lambda _: np.zeros(2, np.float32)) if "action" in config else (lambda _: IDLE)
        return Contender(env, policy, 1 / env.unwrapped.config["policy_frequency"], int(steps * share))

    return {
        "hdsim, highway": ours("highway"),
        "hdsim, town": ours("town"),
        "highway-v0 at 10 Hz": theirs("highway-v0", EVERY_STEP | CONTINUOUS, 100),
        "highway-v0 as shipped": theirs("highway-v0", {}, 8),
        "highway-fast-v0": theirs("highway-fast-v0", {}, 24),
    }


def _rate(contender: Contender, seed: int) -> float:
    """Steps a CPU second. Every reset but the first is timed too."""
    env, seen = contender.env, contender.env.reset(seed=seed)[0]
    started = time.process_time()
    for _ in range(contender.steps):
        seen, _, terminated, truncated, _ = env.step(contender.policy(seen))
        if terminated or truncated:
            seen = env.reset()[0]
    return contender.steps / (time.process_time() - started)


def _speed(options: StudyOptions) -> StudyResult:
    repeats, contenders = 2 if options.quick else 5, _contenders(0.25 if options.quick else 1.0)
    for contender in contenders.values():
        _rate(contender._replace(steps=2), 0)  # loads whatever is loaded once
    rates = in_turns("speed", contenders, options.seeds(repeats), lambda name, seed: _rate(contenders[name], seed))
    table = [["Environment", "Step\ns", "Steps\na CPU second", "Simulated seconds\na CPU second"]]
    for name, found in rates.items():
        step = contenders[name].step_seconds
        table.append([name, f"{step:g}", spread(found, ",.1f"), f"{median(found) * step:.1f}"])
    ratios = paired_ratios(rates["hdsim, highway"], rates["highway-v0 at 10 Hz"])
    claim = f"at the same step, hdsim takes at least {LEAST_RATIO:g} times the steps"
    measured = f"{median(ratios):.0f} ({min(ratios):.0f} to {max(ratios):.0f} in {repeats} repeats)"
    results = {"ratio": median(ratios), "steps_per_cpu_s": rates, "highway_env": version("highway-env")}
    return StudyResult(results, [table], [Target(claim, measured, median(ratios) >= LEAST_RATIO)])


def _learnability(options: StudyOptions) -> StudyResult:
    from hdsim_scenarios.learning import DriveEnv
    from hdsim_validation.studies.interfaces.linear_policy import INPUTS, drive, search_policy

    generations, count = (6, 16) if options.quick else (16, ROUTES)
    for_training, for_testing = options.seeds(2)
    say(f"Searching for a policy, in {generations} generations.")
    started, random = time.process_time(), np.random.default_rng(options.seed)
    policy = search_policy(DriveEnv(None, seed=for_training, **TRAINING), generations, random)
    cpu_s, env = time.process_time() - started, DriveEnv(None, seed=for_testing, **TRAINING)
    policies: dict[str, Policy] = {
        "random actions": lambda _: random.uniform(-1.0, 1.0, 2),
        "straight on": lambda _: (0.3, 0.0),
        "searched": policy,
    }
    table, returns = [["Policy, on new routes", "Return\nmean", "\nstandard error", "Endings"]], {}
    for name, each in policies.items():
        returns[name], endings = zip(*(drive(env, each, seed) for seed in range(count)), strict=True)
        tally = ", ".join(f"{number} {ending}" for ending, number in Counter(endings).most_common())
        table.append([name, f"{fmean(returns[name]):.1f}", f"{stdev(returns[name]) / count**0.5:.1f}", tally])
    mean, error = fmean(returns["searched"]), stdev(returns["searched"]) / count**0.5
    best = max(0.0, *(fmean(found) for name, found in returns.items() if name != "searched"))
    claim = "the searched policy beats the others, and standing still, by two standard errors"
    results = {"returns": returns, "search_cpu_s": cpu_s, "inputs": INPUTS, "weights": policy.weights.tolist()}
    return StudyResult(results, [table], [Target(claim, f"{mean:.1f} against {best:.1f}", mean - 2 * error > best)])
