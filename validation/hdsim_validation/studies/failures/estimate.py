"""Study: whether importance sampling gives the crash rate of plain Monte Carlo, and how much distance it saves."""

from dataclasses import replace

from hdsim_drivers.styles.library import library_program
from hdsim_drivers.styles.style import Style
from hdsim_evaluation.crash_rate.api import DEFAULT_ROUTES, TARGET_WEIGHT, plan_episodes
from hdsim_evaluation.crash_rate.importance_sampling import WeightedCrash, crash_rate, efficiency, tally_episode
from hdsim_sim.settings import EpisodeSettings
from hdsim_sim.written_styles.style_set import StyleSet
from hdsim_validation.runner import StudyOptions, StudyResult, Target

AFFORDABLE = {"traffic": "distracted", "vehicles": 20}
LONG_LAPSES = {"lapse_rate": 0.1, "lapse_seconds": 3.0}  # crashes are then common enough for plain Monte Carlo
RUNS, LEAST_COVERS, LEAST_GAIN = 20, 17, 100.0
RUN_KM, PLAIN_KM, EVERYDAY_KM = 8.0, 700.0, 500.0
QUICK = 0.002  # with --quick, this share of the distances


def run(options: StudyOptions) -> StudyResult:
    scale, world = QUICK if options.quick else 1.0, {"map": options.map, "stack": "basic", "seed": options.seed}
    affordable = EpisodeSettings.model_validate(world | AFFORDABLE)
    # One plan, so that all drive the same routes, each episode with a seed of its own.
    trips, _ = plan_episodes(affordable, DEFAULT_ROUTES, scale * (PLAIN_KM + RUNS * RUN_KM))
    style_set = StyleSet({"distracted": Style(program=library_program("distracted").model_copy(update=LONG_LAPSES))})
    first = max(round(len(trips) * RUNS * RUN_KM / (PLAIN_KM + RUNS * RUN_KM)), 1)
    calls = [(replace(trip, style_set=style_set), TARGET_WEIGHT if n < first else None) for n, trip in enumerate(trips)]
    tallies = options.call_all("Affordable", tally_episode, calls)
    weighted, plain = tallies[:first], tallies[first:]
    everyday = EpisodeSettings.model_validate(world | {"traffic": "everyday"})
    trips, _ = plan_episodes(everyday, DEFAULT_ROUTES, scale * EVERYDAY_KM)
    rare = options.call_all("Everyday", tally_episode, ((trip, TARGET_WEIGHT) for trip in trips))
    plainly = [tally._replace(hits=[WeightedCrash(1.0, None)] * tally.crashed, simulated_km=tally.km) for tally in rare]

    samples = {"long lapses, plain": plain, "long lapses, estimate": weighted, "everyday, plain": plainly}
    samples["everyday, estimate"] = rare
    results = {
        name: crash_rate(own)._asdict()
        | efficiency(own)._asdict()
        | {"simulated_km": sum(it.simulated_km for it in own)}
        for name, own in samples.items()
    }
    table = [["Traffic, method", "Per million km", "95% interval", "Effective crashes", "Simulated km", "Gain"]]
    for name, it in results.items():
        rate = f"{it['mean']:,.0f}", f"{it['low']:,.0f} to {it['high']:,.0f}"
        cost = f"{it['effective_crashes']:.1f}", f"{it['simulated_km']:,.0f}", f"{it['gain'] or 0:.1f}"
        table.append([name, *rate, *cost])
    truth, pooled = crash_rate(plain), crash_rate(weighted)
    runs = [crash_rate(weighted[number::RUNS]) for number in range(RUNS)]
    covers, gain = sum(run.low <= truth.mean <= run.high for run in runs), efficiency(rare).gain or 0.0
    agree = pooled.low <= truth.high and truth.low <= pooled.high
    targets = [
        Target("the two methods' intervals overlap", f"{pooled.mean:,.0f} and {truth.mean:,.0f}", agree),
        Target(f"{LEAST_COVERS} of {RUNS} intervals cover the plain value", str(covers), covers >= LEAST_COVERS),
        Target(f"in everyday traffic it saves a factor of {LEAST_GAIN:g}", f"{gain:.1f}", gain >= LEAST_GAIN),
    ]
    return StudyResult({"samples": results, "runs": [run._asdict() for run in runs]}, [table], targets)
