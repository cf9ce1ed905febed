"""Reading YAML into plain values that remember their lines.

The values are built from the parser's events, so nothing is ever constructed by a tag, and the limits hold from the
first byte. Scalars follow YAML 1.2, in which `1e3` is a number. Keys are read in lower case.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from hdsim.errors import InputError
from hdsim.io.json_input import read_text

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 16
MAX_ALIASED = 10_000  # values that aliases may stand for, in all

Key = tuple[str | int, ...]

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_WHOLE = re.compile(r"[-+]?[0-9]{1,30}")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Document:
    label: str  # stands for the file in messages
    content: dict[str, Any]
    lines: dict[Key, int] = field(default_factory=dict)

    def error(self, key: Key, problem: str) -> InputError:
        known = next((key[:size] for size in range(len(key), 0, -1) if key[:size] in self.lines), ())
        where = [f"'{self.label}'", f"line {self.lines.get(known, 1)}", *[dotted(key)] * bool(key)]
        return InputError("".join(c if c.isprintable() else " " for c in f"{', '.join(where)}: {problem}"))


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part:.60}" for part in key).lstrip(".")


def read_document(path: Path) -> Document:
    return parse_document(read_text(path, MAX_BYTES), str(path))


def parse_document(text: str, label: str) -> Document:
    builder = _Builder(label, yaml.parse(text.replace("\xa0", " ").rstrip("\x1a"), _LOADER))
    try:
        documents = [value for value in builder.documents() if value is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabs = " Indent with spaces, not tabs." * ("\t" in "".join(text.splitlines()[line - 1 : line]))
        raise InputError(f"'{label}', line {line}: this is not YAML: {error.problem}.{tabs}") from None
    except yaml.YAMLError as error:
        raise InputError(f"'{label}' is not text: {str(error).splitlines()[0]}.") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError(f"'{label}' should hold one scenario, as lines of `key: value`.")
    return Document(label, documents[0], builder.lines)


def scalar(text: str) -> Any:
    if _NUMBER.fullmatch(number := text.replace("−", "-")):
        return int(number) if _WHOLE.fullmatch(number) else float(number)
    return _WORDS.get(text.lower(), text)


class _Builder:
    def __init__(self, label: str, events: Iterator[Any]) -> None:
        self.lines: dict[Key, int] = {}
        self._label, self._events = label, events
        self._anchors: dict[str, tuple[Any, int]] = {}  # the value, and how many it is made of
        self._count = self._aliased = 0

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                yield self._value(next(self._events), ())

    def _at(self, event: Any, problem: str) -> InputError:
        return InputError(f"'{self._label}', line {event.start_mark.line + 1}: {problem}.")

    def _value(self, event: Any, key: Key) -> Any:
        if len(key) > MAX_DEPTH:
            raise self._at(event, f"it is nested more than {MAX_DEPTH} deep")
        self.lines.setdefault(key, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            return self._recall(event, key)
        if event.tag is not None:
            raise self._at(event, f"a scenario is plain data, and takes no tag such as {event.tag!r:.60}")
        before, self._count = self._count, self._count + 1
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*key, number)) for number, item in enumerate(self._until_the_end())]
        else:
            value = self._mapping(key)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _recall(self, event: Any, key: Key) -> Any:
        if event.anchor not in self._anchors:
            raise self._at(event, f"the alias {event.anchor!r:.60} has no complete anchor before it")
        value, size = self._anchors[event.anchor]
        self._count, self._aliased = self._count + size, self._aliased + size
        if self._aliased > MAX_ALIASED:
            raise self._at(event, f"its aliases stand for more than {MAX_ALIASED:,} values")
        if len(key) + _depth(value) > MAX_DEPTH:
            raise self._at(event, f"it is nested more than {MAX_DEPTH} deep")
        return value

    def _until_the_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for event in self._until_the_end():
            line = event.start_mark.line + 1
            if not isinstance(event, yaml.ScalarEvent):
                raise self._at(event, "a key should be a word")
            name = plain_word(event.value)
            if name in own:
                raise self._at(event, f"the key {name!r:.60} is already on line {self.lines[(*key, name)]}")
            self.lines[(*key, name)] = line
            own[name] = self._value(next(self._events), (*key, name))
        return own.pop("<<") | own if isinstance(own.get("<<"), dict) else own


def plain_word(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().lower())


def _depth(value: Any) -> int:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return max((1 + _depth(each) for each in inside), default=0)
