"""The command line that makes a campaign."""

import json
import shlex
from typing import Any

from hdsim_sim.flags import flag_values, spelled
from hdsim_sim.settings import EpisodeSettings

_DEFAULTS = flag_values(EpisodeSettings(stack_process=True))


def stress_command(flags: dict[str, Any]) -> str:
    words = ["hdsim", "stress", *flags.get("scenarios", ())]
    for flag, value in flags.items():
        if flag == "scenarios" or value == _DEFAULTS.get(flag):
            continue
        if isinstance(value, bool):
            words.append(spelled(flag if value else f"no_{flag}"))
            continue
        if isinstance(value, dict):
            value = [f"{key}={json.dumps(each)}" for key, each in value.items()]
        for each in value if isinstance(value, list | tuple) else [value]:
            words += [spelled(flag), str(each)]
    return shlex.join(words)
