"""Study: how well descriptions of drivers are turned into styles, and whether those drive as described.

Both sets of descriptions are model-labelled, and nothing was tuned on either.
"""

import time
from importlib.resources import files
from statistics import fmean
from typing import Any

from pydantic import TypeAdapter
from scipy.stats import binomtest

from hdsim_drivers.llm.specs import LIBRARY
from hdsim_drivers.perception.program import RoadUser
from hdsim_drivers.styles.from_text.author import DriverDescription
from hdsim_drivers.styles.from_text.examples import Labelled, parse_labelled
from hdsim_drivers.styles.library import parse_style
from hdsim_drivers.styles.style import LAYER_NAMES, MEASURES, MeasureName
from hdsim_evaluation.metrics.statistics import Estimate
from hdsim_sim.console import progress_bar
from hdsim_sim.warm_up import warm_up_aloud
from hdsim_sim.written_styles.pipeline import Written, open_author, write_styles
from hdsim_sim.written_styles.validation import compare
from hdsim_validation.runner import StudyOptions, StudyResult, Target

DEFAULT_LLM = "hf"
LEAST_ACCURACY = 0.85
MOST_SECONDS = 10.0
LEAST_SHOWN = 8
QUICK_STRIDE = 10


def labelled_set(name: str) -> tuple[Labelled, ...]:
    return parse_labelled((files(__package__) / "data" / f"{name}.txt").read_text("utf-8"))


def _write_all(llm: str, texts: list[str]) -> tuple[list[Written], list[tuple[float, float]]]:
    """The styles, and the wall and CPU seconds of each. They are written one at a time, without the cache."""
    author = open_author(llm, cache=False)
    write_styles([DriverDescription("A tired driver.")], author, fallback=True)  # loads the model
    written, seconds = [], []
    with progress_bar() as bar:
        for text in bar.track(texts, description=llm):
            wall, cpu = time.perf_counter(), time.process_time()
            written += write_styles([DriverDescription(text)], author, fallback=True)
            seconds.append((time.perf_counter() - wall, time.process_time() - cpu))
    return written, seconds


def _usable(written: Written) -> bool:
    """Whether the model's own style can be used: it was not refused, and the library did not stand in."""
    return not (written.refusal or written.style.fallback)


def _reading(held_out: tuple[Labelled, ...], written: list[Written]) -> dict[str, Any]:
    truths = [parse_style("+".join(labels) or "normal") for _, labels in held_out]
    right = [_usable(it) and it.style.traits == truth for it, truth in zip(written, truths, strict=True)]
    interval = binomtest(sum(right), len(right)).proportion_ci(method="wilson")
    by_count: dict[int, list[bool]] = {}
    for (_, labels), is_right in zip(held_out, right, strict=True):
        by_count.setdefault(len(labels), []).append(is_right)
    return {
        "accuracy": {"mean": sum(right) / len(right), "low": interval.low, "high": interval.high, "n": len(right)},
        "by_traits": {count: [sum(group), len(group)] for count, group in sorted(by_count.items())},
        "unusable": sum(not _usable(it) for it in written),
        "errors": [
            {"text": it.style.text, "expected": truth, "found": it.style.traits}
            for it, truth, is_right in zip(written, truths, right, strict=True)
            if not is_right
        ],
    }


def _driving(example: Labelled, written: Written, seed: int) -> dict[str, Any]:
    """Whether a style drives as described, by the description's labelled measure, with drivers not used before."""
    expected, *among = example.labels
    measure: MeasureName = TypeAdapter(MeasureName).validate_python(expected[:-1])
    who: RoadUser = TypeAdapter(RoadUser).validate_python((*among, "car")[0])
    change = "up" if expected.endswith("+") else "down"
    found = compare(written.style, measure, who, seed)
    shown = _usable(written) and found.shows(measure, change)
    return {"text": example.text, "measure": measure, "change": change, "who": who, **found._asdict(), "shown": shown}


def run(options: StudyOptions) -> StudyResult:
    llm, beyond = options.llm or DEFAULT_LLM, labelled_set("beyond")
    held_out = labelled_set("held_out")[:: QUICK_STRIDE if options.quick else 1]
    warm_up_aloud()
    results: dict[str, dict[str, Any]] = {}
    for author in dict.fromkeys((LIBRARY, llm)):
        written, seconds = _write_all(author, [text for text, _ in (*held_out, *beyond)])
        drives = [_driving(*pair, options.seeds(2)[1]) for pair in zip(beyond, written[len(held_out) :], strict=True)]
        wall, cpu = zip(*seconds, strict=True)
        timing = {"mean_s": fmean(wall), "longest_s": max(wall), "mean_cpu_s": fmean(cpu), "longest_cpu_s": max(cpu)}
        results[author] = {**_reading(held_out, written[: len(held_out)]), **timing, "beyond": drives}
    own = results[llm]
    counts = (f"{count} traits" for count in own["by_traits"])
    reading = [["Author", f"All {len(LAYER_NAMES)} layers right", *counts, "Unusable", "Seconds\nmean, longest"]]
    for author, it in results.items():
        accuracy = f"{Estimate(**it['accuracy']):.1%}"
        groups = (f"{right}/{count}" for right, count in it["by_traits"].values())
        reading.append([author, accuracy, *groups, str(it["unusable"]), f"{it['mean_s']:.1f}, {it['longest_s']:.1f}"])
    driving = [["Description", "Expected", "Normal", *results]]
    for tried in zip(*(it["beyond"] for it in results.values()), strict=True):
        first = tried[0]
        expected = f"{first['measure']} {first['change']} ({MEASURES[first['measure']].unit})"
        cells = (f"{it['styled']:.2f} {'yes' if it['shown'] else ' no'}" for it in tried)
        driving.append([first["text"], expected, f"{first['normal']:.2f}", *cells])
    accuracy, shown = own["accuracy"]["mean"], sum(it["shown"] for it in own["beyond"])
    took = f"{own['longest_s']:.1f} s at most, and {own['longest_cpu_s']:.1f} s of CPU"
    targets = [
        Target(f"'{llm}' reads at least {LEAST_ACCURACY:.0%} rightly", f"{accuracy:.1%}", accuracy >= LEAST_ACCURACY),
        Target(f"each takes under {MOST_SECONDS:g} s", took, own["longest_s"] < MOST_SECONDS),
        Target(f"at least {LEAST_SHOWN} of {len(beyond)} others drive as described", f"{shown}", shown >= LEAST_SHOWN),
    ]
    return StudyResult({"authors": results}, [reading, driving], targets)
