"""UN R157's careful and competent driver in a whole test, whatever the stack does there. A sweep draws its edge.

The verdicts' attentive person inherits the stack's driving, and is tried only where the stack crashed. This driver
starts afresh, and drives as the file scripts the ego, or else as on an empty road. If that would end in a collision, it
responds to the hazard by braking.
"""

from collections.abc import Sequence
from typing import Any

from hdsim.engine.kinds import EGO_ID
from hdsim.errors import InputError
from hdsim.recording.documents import ReferenceOutcome
from hdsim_evaluation.verdicts.crash import reconstruct, watched_forks
from hdsim_evaluation.verdicts.hazard_onset import hazard_onset
from hdsim_evaluation.verdicts.reference_driver import Manoeuvre, respond, response_ticks
from hdsim_scenarios.base import Scenario
from hdsim_sim.episode import simulate
from hdsim_sim.plugins import HOOK_SETTINGS
from hdsim_sim.settings import EMBEDDED, SCRIPT, EpisodeSettings, SensorSettings
from hdsim_sim.takeover import HARDEST_BRAKE

# For a scenario that has no script for the ego: `basic` sees no road user, and is not slowed by its range of sight.
_UNSEEING = SensorSettings(dropout=1.0, range=500.0)


def reference_outcome(
    scenario: Scenario, given: EpisodeSettings, quantiles: Sequence[float] | None
) -> ReferenceOutcome | None:
    """How the driver fares, with the stack's vehicle and sensors. None if it cannot take the test."""
    plain: dict[str, Any] = {"stack": SCRIPT if scenario.scripts_the_ego else "basic", "stack_args": {}}
    plain |= {"stack_process": False, "backend": EMBEDDED, "hand_over": False, **dict.fromkeys(HOOK_SETTINGS)}
    plain |= {"record": True, "after_collision": "stop", "sensors": _UNSEEING}
    try:
        spec = scenario.episode(given.model_copy(update=plain), quantiles).with_settings(**plain)
    except InputError:  # only the stack can take this test
        return None
    if spec.route and (spec.route.speed or 0.0) < 0.0:  # its cues are of what lies ahead
        return None
    record = simulate(spec, review=False)
    event = next((each for each in record.events if each["kind"] == "collision" and each["actors"][0] == EGO_ID), None)
    if event is None:
        return {"collides": False, "relative_speed": None}
    record.settings = record.settings.model_copy(update={"sensors": given.sensors})  # the replay has recorded controls
    crash = reconstruct(record, watched_forks(record), event["t"], event["actors"][1])
    severity, onset = crash.severity, None if crash.rear_ended else hazard_onset(crash)
    if onset is not None and (tick := onset - crash.index(0)) + response_ticks(crash) < crash.impact:
        run = respond(crash, tick, Manoeuvre(HARDEST_BRAKE, 0.0))
        if not (run and run.severity):
            return {"collides": False, "relative_speed": None}
        severity = run.severity
    return {"collides": True, "relative_speed": round(severity.relative_speed, 3)}
