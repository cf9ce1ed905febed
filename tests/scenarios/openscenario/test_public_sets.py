"""The public sets of scenarios: against esmini's traces, and file by file."""

import cmath
import csv

import pytest

from hdsim.errors import InputError
from hdsim_scenarios.loaders import load_scenario
from hdsim_scenarios.openscenario.scenario import scenario_of
from support.data import DATA, data_file
from support.openscenario import episode_of, rows_of

NEAR, SYNCHRONISED, ON_TIME = 0.5, 2.0, 0.1  # m; m under a SynchronizeAction; s

# The actors that are not where esmini has them, by trace. validation/README.md gives the reasons.
PARKED = {"ObstructionLarge", "ObstructionSmall"}
DIFFERENT = {
    "ncap/NCAP_AEB_VRU_CBFA_2023": PARKED,
    "ncap/CBFA": PARKED,
    "ncap-single/CBFA_50_50kph": PARKED,
    "esmini/lane-change_clothoid_spline_based_trajectory": {"Car"},
    "esmini/speed-profile": {"Car1"},
    "esmini/trajectory-test": {"Target"},
}
REFUSED = {"esmini/lane_change": "<Trailer> is not supported"}
LONG = 45.0  # s, from which a trace is left to the slow tests


def _traces():
    index = DATA / "openscenario" / "esmini-traces" / "index.tsv"
    rows = (
        list(csv.DictReader(index.read_text().splitlines(), delimiter="\t"))
        if index.exists()
        else [{"trace": "absent", "end_s": 0}]
    )
    is_slow = lambda row: float(row["end_s"]) > LONG or row["trace"].startswith("ncap-single")  # noqa: E731
    return [pytest.param(row, id=row["trace"], marks=[pytest.mark.slow] * is_slow(row)) for row in rows]


@pytest.mark.parametrize("listed", _traces())
def test_it_agrees_with_esmini_until_the_first_contact(listed):
    folder, name = data_file("openscenario"), listed["trace"]
    flags = {"stack": "script", "dt": 0.05} | (
        {"duration": float(listed["end_s"])} if listed["ended_by"] == "cut" else {}
    )
    if name in REFUSED:
        with pytest.raises(InputError, match=REFUSED[name]):
            episode_of(folder / listed["scenario"], **flags)
        return
    record = episode_of(folder / listed["scenario"], **flags)
    contact = float(listed["first_contact_s"] or "inf")
    with (folder / "esmini-traces" / f"{name}.csv").open() as file:
        theirs = {(row["entity"], float(row["t"])): row for row in csv.DictReader(file) if float(row["t"]) < contact}
    within = SYNCHRONISED if "<SynchronizeAction" in scenario_of(folder / listed["scenario"]).read_text() else NEAR
    far = set()
    for entity, box in (each.split("=") for each in listed["boxes(centre_x centre_y length width)"].split(";")):
        rows = [(row, theirs[entity, row["t"]]) for row in rows_of(record, entity) if (entity, row["t"]) in theirs]
        assert len(rows) >= 0.9 * sum(each == entity for each, _ in theirs)
        centre = complex(*map(float, box.split()[:2]))
        for own, row in rows:
            wanted = complex(float(row["x"]), float(row["y"])) + centre * cmath.rect(1.0, float(row["heading"]))
            far |= {entity} if abs(complex(own["x"], own["y"]) - wanted) > within else set()
    assert far == DIFFERENT.get(name, set())
    assert record.summary["status"] == ("collided" if listed["first_contact_s"] else "completed")
    if listed["first_contact_s"]:
        assert record.summary["simulated_s"] == pytest.approx(contact, abs=ON_TIME + 1e-6)


@pytest.mark.slow
def test_every_file_runs_or_is_refused_by_name_and_all_of_carlas_run():
    folder, towns, refused = data_file("openscenario"), str(data_file("maps/carla")), []
    for path in sorted(folder.rglob("*.xosc")):
        try:
            record = episode_of(path, duration=30, **({"map": towns} if "carla" in path.parts else {}))
        except InputError as error:
            assert ".xosc'" in str(error)
            is_no_test = "is a catalog" in str(error) or ("variation" in path.name and "no road ahead" in str(error))
            refused += [path.relative_to(folder).parts[0]] * (not is_no_test)
        else:
            assert record.summary["error"] is None
    assert set(refused) == {"esmini"}


def test_the_cut_ins_combinations_are_counted():
    scenario = load_scenario(data_file("openscenario/alks/alks_scenario_4_4_1_cut_in_no_collision_variation.xosc"))
    scenario.settings({})
    assert scenario.levels == (5, 5, 2, 5, 7, 6, 5)
