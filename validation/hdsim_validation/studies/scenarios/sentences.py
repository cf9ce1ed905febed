"""Study: whether `hdsim generate` gives the encounter that a sentence asks for. Nothing was tuned on these requests."""

import math
from pathlib import Path
from typing import Any

from hdsim_drivers.styles.from_text.examples import Labelled, parse_labelled
from hdsim_evaluation.executors.parallel_map import call_all
from hdsim_scenarios.catalogue import entries
from hdsim_scenarios.format.yaml_reader import read_document
from hdsim_scenarios.from_text.api import generate
from hdsim_scenarios.loaders import load_scenario
from hdsim_sim.episode import simulate
from hdsim_validation.runner import StudyOptions, StudyResult, Target, tabulate

REQUESTS = Path(__file__).parent / "data" / "requests.txt"  # model-labelled with the entries that would do
QUICK_STEP = 6
SEEDS = 3
FRESH = 1000  # added to the seeds, so that none is one with which `generate` checked the file
RIGHT = 0.8


def _judged(request: Labelled, number: int, options: StudyOptions) -> dict[str, Any]:
    """The scenario is right if it is built on a labelled entry, and most runs show that entry's type of encounter."""
    path = options.folder / f"{number:02d}.yaml"
    result = generate(request.text, path, llm=options.llm or "hf", overwrite=True)
    wanted = {read_document(entries()[name]).content["expect"]["type"] for name in request.labels}
    source, shown = load_scenario(path), 0
    settings = source.settings({"record": False})
    for seed in options.seeds(SEEDS):
        record = simulate(source.episode(settings.model_copy(update={"seed": seed + FRESH})))
        shown += any(wanted.intersection(types) for types in record.summary["scenario"]["happened"].values())
    right_type = 2 * shown > SEEDS
    right = right_type and result["entry"] in request.labels
    return {"text": request.text, "labels": request.labels, **result, "right_type": right_type, "right": right}


def run(options: StudyOptions) -> StudyResult:
    requests = parse_labelled(REQUESTS.read_text("utf-8"))[:: QUICK_STEP if options.quick else 1]
    calls = ((request, number, options) for number, request in enumerate(requests))
    rows = call_all("Requests", _judged, calls, workers=1)  # so that the model is loaded only once
    right, least = sum(row["right"] for row in rows), math.ceil(RIGHT * len(rows))
    missed = [row for row in rows if not row["right"]]
    table = tabulate(missed, {"Missed": "{text}", "Wanted": "{labels[0]}", "Given": "{entry}"})
    measured = f"{right}; by the type of encounter alone, {sum(row['right_type'] for row in rows)}"
    target = Target(f"of {len(rows)} files, which all ran, {least} give the right encounter", measured, right >= least)
    return StudyResult({"requests": rows}, [table], [target])
