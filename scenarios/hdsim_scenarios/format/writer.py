"""Writes scenario files as YAML, and makes their JSON Schema."""

import math
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter

from hdsim.io.files import write_text
from hdsim_drivers.perception.program import Program
from hdsim_scenarios.encounters import LAPSES
from hdsim_scenarios.format.concrete_schema import ConcreteFile
from hdsim_scenarios.format.logical_schema import Actor, Background, Ego, LogicalFile, PlaceRequirements, Step, When
from hdsim_scenarios.format.ranges import Distribution
from hdsim_scenarios.format.yaml_reader import scalar

SUFFIX = ".yaml"
_ON_ONE_LINE = ("when", "pose", "body", "expect")


def concrete_content(scenario: ConcreteFile) -> dict[str, Any]:
    """A concrete scenario as it is written, without defaults."""
    content = scenario.model_dump(mode="json", exclude_defaults=True, by_alias=True)
    content["actors"] = {int(number): actor for number, actor in content["actors"].items()}
    for number, actor in scenario.actors.items():
        for action, written in zip(actor.do, content["actors"][number].get("do", ()), strict=True):
            if action.revise is not None:
                written["revise"] = _short_revision(action.revise)
    return {"format": scenario.format} | content


def _short_revision(program: Program) -> Any:
    """The layers that were given, or the name of a lapse."""
    given, names = program.model_fields_set, {edits: name for name, (edits, _) in LAPSES.items()}
    if given == {"attention"} and program.attention in names:
        return names[program.attention]
    whole, changed = program.model_dump(mode="json"), program.model_dump(mode="json", exclude_defaults=True)
    return {name: changed.get(name, value) for name, value in whole.items() if name in given}


class _Dumper(yaml.SafeDumper):
    """The items of a list, and some mappings, take a line each. A route's many points share one."""

    def represent_mapping(self, tag: str, mapping: Any, flow_style: bool | None = None) -> yaml.MappingNode:
        node = super().represent_mapping(tag, mapping, flow_style)
        for key, value in node.value:
            if isinstance(value, yaml.SequenceNode):
                inner = [item for item in value.value if isinstance(item, yaml.CollectionNode)]
                value.flow_style = not inner or key.value == "points"
                for item in inner:
                    item.flow_style = True
            elif isinstance(value, yaml.MappingNode):
                names = {inner.value for inner, _ in value.value}
                value.flow_style = key.value in _ON_ONE_LINE or bool(names & Distribution.model_fields.keys())
        return node

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """A YAML string, quoted if the reader would take it for something else, as it would the id 12e3456789."""
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if scalar(text) == text else "'")


_Dumper.add_representer(str, _text)


def scenario_text(content: dict[str, Any]) -> str:
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def write_scenario(content: dict[str, Any], path: Path) -> None:
    write_text(path, scenario_text(content))


def json_schema() -> dict[str, Any]:
    schema = TypeAdapter(LogicalFile | ConcreteFile | Distribution).json_schema()
    schema["anyOf"].remove(distribution := {"$ref": "#/$defs/Distribution"})
    pair = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
    schema["$defs"]["Range"] = {
        "description": "From the least to the greatest, or a distribution.",
        "anyOf": [pair, distribution],
    }
    for model in (LogicalFile, PlaceRequirements, Ego, Background, Actor, Step, When):
        properties = schema["$defs"][model.__name__]["properties"]
        for name, fixed in properties.items():
            forms = fixed.get("anyOf", [fixed])
            is_scalar = forms[0].get("type") in ("number", "integer", "string")
            if is_scalar and name not in ("format", "map", "signals", "description"):
                shared = {key: fixed.pop(key) for key in ("title", "description", "default") if key in fixed}
                properties[name] = shared | {"anyOf": [*forms, {"$ref": "#/$defs/Range"}]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "hdsim scenario", **schema}
