"""Reads YAML under limits on size, depth and aliases, and validates it with errors that name the line and the key.

PyYAML parses the text and resolves aliases. Its constructors are not used, so no tag builds an object, and scalars are
not YAML 1.1's: here `1e3` is a number, and `no` a word. Keys are read in lower case.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from hdsim.errors import InputError, suggest
from hdsim.io.text_input import read_text

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 16
MAX_ALIASED = 10_000  # values that aliases may stand for, in all

KeyPath = tuple[str | int, ...]

_NO_TAG = "?"
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WHOLE = re.compile(r"[-+]?[0-9]{1,30}")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")

Checked = TypeVar("Checked", bound=BaseModel)


@dataclass(frozen=True)
class YamlDocument:
    label: str  # stands for the file in messages
    content: dict[str, Any]
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def error(self, key: KeyPath, problem: str) -> InputError:
        known = next((key[:size] for size in range(len(key), 0, -1) if key[:size] in self.lines), ())
        where = [f"'{self.label}'", f"line {self.lines.get(known, 1)}", *[dotted(key)] * bool(key)]
        return InputError("".join(c if c.isprintable() else " " for c in f"{', '.join(where)}: {problem}"))


def dotted(key: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part:.60}" for part in key).lstrip(".")


def read_document(path: Path) -> YamlDocument:
    return parse_document(read_text(path, MAX_BYTES), str(path))


def parse_document(text: str, label: str) -> YamlDocument:
    try:
        loader = _Loader(text.replace("\xa0", " "), label)
        nodes = (loader.get_node() for _ in iter(loader.check_node, False))
        roots = [node for node in nodes if node.value not in ("", "~", "null")]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        tabs = " Indent with spaces, not tabs." * ("\t" in "".join(text.splitlines()[line - 1 : line]))
        raise InputError(f"'{label}', line {line}: this is not YAML: {cause:.300}.{tabs}") from None
    except yaml.YAMLError as error:
        raise InputError(f"'{label}' is not text: {str(error).splitlines()[0]}.") from None
    if len(roots) != 1 or not isinstance(roots[0], yaml.MappingNode):
        raise InputError(f"'{label}' should hold one scenario, as lines of `key: value`.")
    return YamlDocument(label, loader.plain_value(roots[0], ()), loader.lines)


@lru_cache(maxsize=1024)  # aliases may repeat a long text
def scalar(text: str) -> Any:
    if _NUMBER.fullmatch(number := text.replace("−", "-")):
        return int(number) if _WHOLE.fullmatch(number) else float(number)
    return _WORDS.get(text.lower(), text)


@lru_cache(maxsize=1024)
def plain_word(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().lower())


class _Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
    """PyYAML calls the first three methods as it composes nodes, so deep nesting is refused before it recurses."""

    def __init__(self, text: str, label: str) -> None:
        super().__init__(text)
        self.lines: dict[KeyPath, int] = {}
        self._visited: set[yaml.Node] = set()
        self._label, self._depth, self._aliased = label, -1, 0

    def descend_resolver(self, parent: yaml.Node, index: object) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise self._error(parent, f"it is nested more than {MAX_DEPTH} deep")

    def ascend_resolver(self) -> None:
        self._depth -= 1

    def resolve(self, *_: object) -> str:
        return _NO_TAG

    def plain_value(self, node: yaml.Node, key: KeyPath) -> Any:
        self._aliased += node in self._visited
        self._visited.add(node)
        self.lines.setdefault(key, node.start_mark.line + 1)
        if self._aliased > MAX_ALIASED:
            raise self._error(node, f"its aliases stand for more than {MAX_ALIASED:,} values")
        if len(key) > MAX_DEPTH:
            raise self._error(node, f"through an alias of this anchor, it is nested more than {MAX_DEPTH} deep")
        if node.tag != _NO_TAG:
            raise self._error(node, f"a scenario is plain data, and takes no tag such as {node.tag!r:.60}")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.plain_value(item, (*key, number)) for number, item in enumerate(node.value)]
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                raise self._error(name_node, "a key should be a word")
            if (name := plain_word(name_node.value)) in own:
                raise self._error(name_node, f"the key {name!r:.60} is already on line {self.lines[(*key, name)]}")
            self.lines[(*key, name)] = name_node.start_mark.line + 1
            own[name] = self.plain_value(value_node, (*key, name))
        return own.pop("<<") | own if isinstance(own.get("<<"), dict) else own

    def _error(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"'{self._label}', line {node.start_mark.line + 1}: {problem}.")


class SchemaModel(BaseModel):
    """The base of a scenario's models. A key that is left empty keeps its default, and a word may be in any case."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = _fields(cls)
        return {
            key: plain_word(value) if isinstance(value, str) and _literal_words(fields.get(key)) else value
            for key, value in given.items()
            if value is not None or key not in fields
        }


class InvalidKey(ValueError):
    """Raised by a model's validator to name the key that is at fault."""

    def __init__(self, key: KeyPath, problem: str) -> None:
        super().__init__(problem)
        self.key = key


def checked(model: type[Checked], content: Any, document: YamlDocument, at: KeyPath = ()) -> Checked:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key, cause, found = tuple(fault["loc"]), fault.get("ctx", {}).get("error"), fault["input"]
    if fault["type"] == "extra_forbidden":
        known = _fields(_type_at(model, key[:-1]))
        problem = f"this key is not known. {suggest(str(key[-1]), known)}"
        if key[-1] in ("stack", "stack_arg", "stack_args"):
            problem = "a scenario never names a stack: only the command line may."
    elif fault["type"] == "missing":
        problem = "this key is needed."
    elif fault["type"] == "literal_error" and (words := _literal_words(_type_at(model, key))):
        problem = f"{found!r:.60} is not known. {suggest(str(found), words)}"
    elif cause is not None:
        key, problem = (*key, *getattr(cause, "key", ())), f"{str(cause).rstrip('.')}."
    elif fault["type"] in ("model_type", "dict_type"):
        problem = f"{found!r:.60} should be keys with their values."
    else:
        problem = f"{found!r:.60} {fault['msg'].removeprefix('Input ').replace('valid tuple', 'list')}."
    raise document.error((*at, *key), problem)


def _fields(model: Any) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in getattr(model, "model_fields", {}).items()}


def _without_none(annotation: Any) -> Any:
    return get_args(annotation)[0] if type(None) in get_args(annotation) else annotation


def _literal_words(annotation: Any) -> list[str]:
    bare = _without_none(annotation)
    return [word for word in get_args(bare) if isinstance(word, str)] if get_origin(bare) is Literal else []


def _type_at(annotation: Any, key: KeyPath) -> Any:
    for part in key:
        inside = [each for each in get_args(annotation) if each is not Ellipsis]
        annotation = _without_none(inside[-1] if inside else _fields(annotation).get(str(part)))
    return annotation
