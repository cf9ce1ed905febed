"""Study: how often `everyday` drivers crash and change lane, in town and on the motorway."""

from functools import partial

from scipy.special import gammaincinv

from hdsim_sim.settings import EpisodeSettings
from hdsim_validation.realism.crashes import Census, crash_shares, take_census
from hdsim_validation.runner import StudyOptions, StudyResult, Target

KM, MOST_RATE = 500_000.0, 20.0  # the distance, half on each map; the aim, in collisions a million km
CENSUS, QUICK_SECONDS = EpisodeSettings(traffic="everyday", vehicles=100, duration=3000.0), 30.0
CENSUSES_A_PART = 8  # that are run side by side, and kept together for resuming
# By map: the lane changes a km of release 0.1, measured in the same way. Drivers are not to be safe by staying put.
LANE_CHANGES, TOLERANCE = {"town": 0.737, "highway": 0.606}, 0.3


def _drive(source: str, km: float, options: StudyOptions) -> list[Census]:
    settings = CENSUS.model_copy(update={"map": source} | ({"duration": QUICK_SECONDS} if options.quick else {}))
    censuses: list[Census] = []
    while not censuses or sum(each.km for each in censuses) < km:
        seeds = options.seeds(len(censuses) + CENSUSES_A_PART)[len(censuses) :]
        calls = [(settings.model_copy(update={"seed": seed}),) for seed in seeds[: 1 if options.quick else None]]
        title = f"{source}, from {sum(each.km for each in censuses):,.0f} of {km:,.0f} km"
        part = options.once(f"{source}-{len(censuses)}", partial(options.call_all, title, take_census, calls))
        censuses += (Census(*each) for each in part)
    return censuses


def _rate(censuses: list[Census]) -> dict[str, float]:
    """Every collision counts, those with a wreck too. The interval is Garwood's exact one for a Poisson count."""
    km, count = sum(each.km for each in censuses), sum(len(each.crashes) + each.into_wrecks for each in censuses)
    low, high = float(gammaincinv(count, 0.025)) if count else 0.0, float(gammaincinv(count + 1, 0.975))
    rates = {name: 1e6 * value / km for name, value in (("rate", count), ("low", low), ("high", high))}
    return {"km": km, "collisions": count, **rates, "lane_changes": sum(each.lane_changes for each in censuses) / km}


def run(options: StudyOptions) -> StudyResult:
    wanted = options.wanted_km(KM)
    by_map = {source: _drive(source, wanted / len(LANE_CHANGES), options) for source in LANE_CHANGES}
    both = [census for censuses in by_map.values() for census in censuses]
    rates = {name: _rate(censuses) for name, censuses in (by_map | {"both": both}).items()}
    table = [["Map", "km", "Collisions", "A million km, 95% interval", "Lane changes a km"]]
    for name, each in rates.items():
        interval = "{rate:,.1f} [{low:,.1f}, {high:,.1f}]".format_map(each)
        table.append([name, f"{each['km']:,.0f}", str(each["collisions"]), interval, f"{each['lane_changes']:.3f}"])
    rate = rates["both"]["rate"]
    targets = [Target(f"at most {MOST_RATE:g} collisions a million km", f"{rate:.1f}", rate <= MOST_RATE)]
    for source, released in LANE_CHANGES.items():
        change = rates[source]["lane_changes"] / released - 1.0
        claim = f"lane changes a km on {source} are within {TOLERANCE:.0%} of {released:g}"
        targets.append(Target(claim, f"{change:+.0%}", abs(change) <= TOLERANCE))
    shares = crash_shares(both)
    return StudyResult({"rates": rates, "types": dict(shares.counts)}, [table, shares.table()], targets)
