"""Rules for the whole suite: no test is left out in silence.

A run ends by listing what it skipped, and why. With CI=true a skip fails, unless its reason is in `EXPECTED_SKIPS`.
An empty list of parameters fails everywhere.
"""

import gc
import os
from collections import defaultdict

import pytest

from hdsim.process.garbage_collection import tune_garbage_collector

tune_garbage_collector()

SLOW = "slow: `make test-slow` runs these, with HDSIM_SLOW_TESTS=1"

# How the reasons begin for which CI may leave a test out.
EXPECTED_SKIPS = (
    SLOW,
    "needs the extra 'bench'",  # other simulators, which only `hdsim bench peers` uses
    "HDSIM_LEADERBOARD_PATH does not name",  # checkouts of the Leaderboard and ScenarioRunner
    "Docker Compose is not installed",
)


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes minutes, and runs only with HDSIM_SLOW_TESTS=1")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("slow") and not os.environ.get("HDSIM_SLOW_TESTS"):
            # First, so that what a slow test also lacks is not given as the reason.
            item.add_marker(pytest.mark.skipif(True, reason=SLOW), append=False)


def pytest_collection_finish():
    gc.freeze()  # what the test modules have imported need never be walked again


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_unexpected_skip((yield))


def skip_reason(report):
    return report.longrepr[2].removeprefix("Skipped: ")


def fail_unexpected_skip(report):
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = skip_reason(report)
        if reason.startswith("got empty parameter set"):
            report.outcome, report.longrepr = "failed", f"No case is tested: {reason}"
        elif os.environ.get("CI") == "true" and not reason.startswith(EXPECTED_SKIPS):
            report.outcome, report.longrepr = "failed", f"CI does not allow this skip: {reason}"
    return report


def pytest_terminal_summary(terminalreporter):
    skipped = defaultdict(list)
    for report in terminalreporter.stats.get("skipped", []):
        skipped[skip_reason(report)].append(report)
    if skipped:
        terminalreporter.section("left out", yellow=True)
    for reason, reports in sorted(skipped.items()):
        files = sorted({report.fspath for report in reports})
        where = files[0] if len(files) == 1 else f"{len(files)} files"
        whole = " (whole files count as one)" if any(report.when == "collect" for report in reports) else ""
        terminalreporter.line(f"{len(reports):>4} in {where}{whole}: {reason}")
