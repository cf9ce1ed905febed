import json
import subprocess
import sys
from inspect import signature
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hdsim import InputError
from hdsim_cli import run, stress
from hdsim_cli.options import PANELS
from hdsim_sim.flags import flag_values, settings_from_flags
from hdsim_sim.settings import EpisodeSettings

SHARED = [flag for flags in PANELS.values() for flag in flags]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=5,
)


def test_every_setting_has_a_flag_that_shows_its_true_default():
    shown = {flag.name: flag.default for flag in (*SHARED, *run.FLAGS)}
    defaults = flag_values(EpisodeSettings()) | dict.fromkeys(
        ("stack_arg", "describe", "sign", "broadcast", "param", "driver")
    )
    assert {name: shown[name] for name in defaults} == defaults


def test_stress_shows_the_defaults_of_its_python_call():
    from hdsim_evaluation import api
    from hdsim_evaluation import stress as call

    defaults = {name: parameter.default for name, parameter in signature(call).parameters.items()}
    defaults |= {"traffic": ", ".join(api.DEFAULT_TRAFFICS), "routes": api.DEFAULT_ROUTE_COUNT}
    defaults |= {"repeats": api.DEFAULT_REPEATS, "budget": api.DEFAULT_BUDGET}
    assert all(flag.default == defaults[flag.name] for flag in stress.FLAGS)


def test_flags_reach_their_settings():
    flags = {"ego_delay": 0.2, "sensor_range": 60, "no_occlusion": True, "rules": 2.1, "map": Path("a.xodr")}
    made = settings_from_flags(flags | {"weather": "Fog", "duration": None})
    assert (made.ego.delay, made.sensors.range, made.sensors.occlusion) == (0.2, 60, False)
    assert (made.rules, made.map, made.weather) == ("2.1", "a.xodr", "fog")


def test_a_stack_arg_that_is_not_json_is_text():
    made = settings_from_flags({"stack": "m:S", "stack_arg": ["a=fast", "b=x=y", "c=NaN", "d=True", "e=", "f=007"]})
    assert made.stack_args == {"a": "fast", "b": "x=y", "c": "NaN", "d": True, "e": "", "f": "007"}


@settings(max_examples=30, derandomize=True, deadline=None)
@given(JSON)
def test_a_stack_arg_that_is_json_keeps_its_value(value):
    assert settings_from_flags({"stack": "m:S", "stack_arg": [f"k={json.dumps(value)}"]}).stack_args == {"k": value}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"vehicles": -3}, "--vehicles -3: should be greater than or equal to 0"),
        ({"ego_length": 40.0}, "--ego-length 40: "),
        ({"sensor_latency": float("nan")}, "--sensor-latency nan: "),
        ({"weather": "foggy"}, "--weather 'foggy' is not known. Did you mean 'fog'"),
        ({"vehicle": 3}, "Unknown flag 'vehicle'. Did you mean 'vehicles'"),
        ({"stack": "m:S", "stack_arg": ["speed"]}, "--stack-arg 'speed': should be KEY=VALUE"),
        ({"stack": "m:S", "stack_arg": {"model": object()}}, "--stack-arg model=<object"),
        ({"stack_arg": ["speed=3"]}, "--stack-arg 'speed' needs --stack"),
    ],
)
def test_a_bad_value_is_quoted_with_its_flag(flags, message):
    with pytest.raises(InputError, match=message):
        settings_from_flags(flags)


def test_importing_the_packages_and_the_command_loads_nothing_heavy():
    script = "import sys, hdsim, hdsim_scenarios, hdsim_evaluation, hdsim_cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "numba", "pyarrow", "matplotlib"} & set(modules)
