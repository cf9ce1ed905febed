"""An OpenSCENARIO file's elements, with their parameters resolved and their catalog references followed.

Whatever is read is marked, so that nothing in a file can be passed over in silence: see `Document.check_all_used`.
"""

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from hdsim.errors import InputError, suggest
from hdsim.io.text_input import read_text
from hdsim.io.xml_input import MAX_BYTES, iterate_xml
from hdsim_scenarios.openscenario.expressions import Scope, Value, as_number, as_text, resolve

SUFFIX = ".xosc"
NEWEST_MINOR = 3
LARGEST = 1e9  # of any number's size
MAX_CATALOG_DEPTH, MAX_CATALOG_USES = 8, 20_000  # references within references; references in all
TOLERANCE = 1e-6  # within which two numbers are equal under a rule

RULES = {
    "greaterThan": (1,),
    "greaterOrEqual": (0, 1),
    "lessThan": (-1,),
    "lessOrEqual": (-1, 0),
    "equalTo": (0,),
    "notEqualTo": (-1, 1),
}
_WHOLE_TYPES = ("int", "integer", "unsignedInt", "unsignedShort")
_TYPES = ("double", "boolean", "string", "dateTime", *_WHOLE_TYPES)
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
# Attributes that name a thing, or say how it looks or tilts.
_IDLE_ATTRIBUTES = frozenset(["name", "model", "model3d", "mass", "role", "p", "r", "z", "dz", "routingAlgorithm"])
_NEEDED: Any = object()


def holds(value: Value, rule: str, limit: Value) -> bool:
    """Compare by one of `RULES`: as numbers if both are, and else as text."""
    try:
        difference = as_number(value) - as_number(limit)
    except ValueError:
        own, other = as_text(value), as_text(limit)
        return (own > other) - (own < other) in RULES[rule]
    return (difference > TOLERANCE) - (difference < -TOLERANCE) in RULES[rule]


class XmlFile:
    def __init__(self, path: Path) -> None:
        self.path, self.lines = path, dict[Element, int]()
        *_, self.root = iterate_xml(read_text(path, MAX_BYTES), str(path), self.lines)
        if self.root.tag != "OpenSCENARIO":
            raise InputError(f"'{path}' is not OpenSCENARIO: its root is <{self.root.tag:.60}>.")

    @cached_property
    def digest(self) -> str:
        """A hash of the content, whatever its layout, comments and date."""
        content = [(each.tag, sorted(each.items())) for each in self.root.iter() if each.tag != "FileHeader"]
        return hashlib.sha256(repr(content).encode()).hexdigest()


def xml_file(path: Path) -> XmlFile:
    """A parsed file, which is shared between callers until it changes."""
    status = path.stat() if path.is_file() else None
    return _parsed(path, status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=64)
def _parsed(path: Path, stamp: object) -> XmlFile:
    return XmlFile(path)


class ConstraintError(InputError):
    """A parameter's value breaks the constraints that its file states."""


class Node:
    """An element, with the parameters that hold in it."""

    __slots__ = ("depth", "document", "element", "file", "scope", "tag")

    def __init__(self, document: "Document", file: XmlFile, element: Element, scope: Scope, depth: int = 0) -> None:
        self.document, self.file, self.element, self.scope, self.depth = document, file, element, scope, depth
        self.tag = element.tag
        document.used.setdefault(element, set())

    @property
    def where(self) -> str:
        return f"'{self.file.path}', line {self.file.lines[self.element]}: <{self.tag:.60}>"

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where} {problem.rstrip('.')}.")

    def unsupported(self, why: str = "") -> InputError:
        return self.error(f"is not supported{why}, and would change the outcome")

    def _below(self, element: Element) -> "Node":
        node = Node(self.document, self.file, element, self.scope, self.depth)
        return node if element.find("ParameterDeclarations") is None else node.declared({})

    def children(self, *tags: str) -> list["Node"]:
        return [self._below(each) for each in self.element if not tags or each.tag in tags]

    def optional(self, path: str) -> "Node | None":
        """The element at a path of tags, such as `TimeReference/Timing`."""
        first, _, rest = path.partition("/")
        if (found := self.element.find(first)) is None:
            return None
        return self._below(found).optional(rest) if rest else self._below(found)

    def child(self, path: str) -> "Node":
        if (found := self.optional(path)) is None:
            raise self.error(f"lacks <{path.rpartition('/')[2]}>")
        return found

    def choice(self, *tags: str) -> "Node":
        """Its one child, or the first that has one of `tags`. A catalog's entry stands in for a reference to it."""
        found = [each for each in self.element if not tags or each.tag in (*tags, "CatalogReference")]
        if not found or (len(found) > 1 and not tags):
            raise self.error(f"should hold {'one of ' + ', '.join(tags) if tags else 'just one element'}")
        return self._below(found[0]).followed(*tags)

    def followed(self, *tags: str) -> "Node":
        return self.document.entry(self, tags) if self.tag == "CatalogReference" else self

    def has(self, name: str) -> bool:
        return name in self.element.attrib

    def value(self, name: str, default: Any = _NEEDED) -> Value:
        if (text := self.element.get(name)) is None:
            if default is _NEEDED:
                raise self.error(f"lacks the attribute `{name}`")
            return default
        self.document.used[self.element].add(name)
        try:
            return resolve(text, self.scope)
        except ValueError as error:
            raise self._bad(name, str(error)) from None

    def _bad(self, name: str, problem: str) -> InputError:
        return self.error(f"has {name}={self.element.get(name)!r:.80}: {problem}")

    def text(self, name: str, default: str = _NEEDED) -> str:
        return as_text(self.value(name, default))

    def number(self, name: str, default: float = _NEEDED, low: float = -LARGEST, high: float = LARGEST) -> float:
        value = self.value(name, default)
        if not self.has(name):
            return default
        try:
            number = as_number(value)
        except ValueError as error:
            raise self._bad(name, str(error)) from None
        if not low <= number <= high:
            raise self._bad(name, f"{number:g} is not from {low:g} to {high:g}")
        return number

    def amount(self, name: str, default: float = _NEEDED) -> float:
        return self.number(name, default, 0.0, math.inf)

    def whole(self, name: str, default: int = _NEEDED, low: float = -LARGEST, high: float = LARGEST) -> int:
        if abs((number := self.number(name, default, low, high)) - round(number)) > TOLERANCE:
            raise self._bad(name, f"{number:g} is not a whole number")
        return round(number)

    def flag(self, name: str, default: bool = _NEEDED) -> bool:
        if (word := self.text(name, default).lower()) not in _TRUTH:  # type: ignore[arg-type]
            raise self._bad(name, "it should be true or false")
        return _TRUTH[word]

    def word(self, name: str, known: Collection[str], default: str = _NEEDED) -> str:
        if (word := self.text(name, default)) not in known and self.has(name):
            raise self._bad(name, f"it is not known. {suggest(word, known)}")
        return word

    def name(self, attribute: str) -> str:
        """The name of a parameter. Files of version 1.0 write its sign here too."""
        if not self.has(attribute):
            raise self.error(f"lacks the attribute `{attribute}`")
        self.document.used[self.element].add(attribute)
        return self.element.attrib[attribute].strip().removeprefix("$")

    def path(self, name: str) -> Path:
        return self.file.path.parent / self.text(name).replace("\\", "/")

    def ignore(self, *tags: str, noted: bool = False) -> None:
        """Pass over these children, or else over all of this. If `noted`, the user is told."""
        for top in [each for each in self.element if each.tag in tags] if tags else [self.element]:
            self.document.ignored.add(top)
            if noted:
                self.document.cosmetic[top.tag] = None

    def typed(self, value: Value, kind: str) -> Value:
        """A parameter's or a variable's value, as its type."""
        name = self.element.get("name") or self.element.get("parameterRef") or self.element.get("variableRef")
        try:
            if kind == "boolean":
                return _TRUTH[as_text(value).lower()]
            if kind in ("string", "dateTime"):
                return as_text(value)
            if kind == "double" or abs(as_number(value) - round(as_number(value))) < TOLERANCE:
                return as_number(value) if kind == "double" else float(round(as_number(value)))
        except (KeyError, ValueError):
            pass
        raise self.error(f"{name!r:.60} is of the type {kind}, which {as_text(value)!r:.60} is not")

    def declarations(self, kind: str) -> Iterator[tuple[str, str, "Node"]]:
        """The name, type and element of each `Parameter` or `Variable` that it declares."""
        for group in self.element.iterfind(f"{kind}Declarations"):
            for each in Node(self.document, self.file, group, self.scope).children(f"{kind}Declaration"):
                yield each.name("name"), each.word(f"{kind.lower()}Type", _TYPES), each

    def declared(self, given: Mapping[str, Value]) -> "Node":
        """This, in a scope with its own parameters. `given` values replace theirs before later ones are derived."""
        own = dict(self.scope)
        node = Node(self.document, self.file, self.element, own, self.depth)
        declared = []
        for name, kind, each in node.declarations("Parameter"):
            self.document.used[each.element].add("value")
            try:
                own[name] = each.typed(value := given[name] if name in given else each.value("value"), kind)
            except InputError:
                if name in given or each.element.get("value", "$").startswith("$"):
                    raise
                own[name] = value  # a default that is not of its type is a fault only where it is used
            declared.append((name, each))
        for name, each in declared:
            groups = [group.children("ValueConstraint") for group in each.children("ConstraintGroup")]
            limits = [[(limit.word("rule", RULES), limit.value("value")) for limit in group] for group in groups]
            if limits and not any(all(holds(own[name], *limit) for limit in group) for group in limits):
                allowed = " or ".join(" and ".join(f"{rule} {as_text(to)}" for rule, to in group) for group in limits)
                raise ConstraintError(f"{each.where} {name} is {as_text(own[name])}, but has to be {allowed}.")
        return node

    def assignments(self, *tags: str) -> dict[str, Value]:
        """The values of the <ParameterAssignment>s in it, or in its children with these tags."""
        parts = self.children(*tags) if tags else [self]
        found = (each for part in parts for each in part.children("ParameterAssignment"))
        return {each.name("parameterRef"): each.value("value") for each in found}


class Document:
    """One reading of a file, with one set of values for its parameters."""

    def __init__(self, path: Path, given: Mapping[str, Value]) -> None:
        self.file = xml_file(path)
        self.used: dict[Element, set[str]] = {}  # with the attributes that were read
        self.ignored: set[Element] = set()
        self.cosmetic: dict[str, None] = {}  # tags, in order
        self.notes: dict[str, None] = {}
        self._entries: dict[Element, XmlFile] = {self.file.root: self.file}
        self._uses = 0
        root = Node(self, self.file, self.file.root, {})
        header = root.child("FileHeader")
        self.minor = header.whole("revMinor", 0)
        if (major := header.whole("revMajor", 1)) != 1 or self.minor > NEWEST_MINOR:
            raise header.error(f"states version {major}.{self.minor}, and hdsim reads 1.0 to 1.{NEWEST_MINOR}")
        self.is_carla = header.element.get("description", "").startswith("CARLA:")  # ScenarioRunner's dialect
        root.ignore("FileHeader", "CatalogLocations")
        self.root = root.declared(given)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def catalog_files(self) -> Iterator[Path]:
        """The files in the catalogs' folders. Files often name folders that they do not use, and that are not there."""
        for place in locations.children() if (locations := self.root.optional("CatalogLocations")) else ():
            for folder in (each.path("path") for each in place.children("Directory")):
                yield from sorted(each for each in folder.glob("[!.]*") if each.suffix.lower() == SUFFIX)

    @cached_property
    def _catalogs(self) -> dict[str, list[tuple[XmlFile, Element]]]:
        found: dict[str, list[tuple[XmlFile, Element]]] = {}
        for file in map(xml_file, dict.fromkeys(self.catalog_files())):
            for catalog in file.root.iterfind("Catalog"):
                for name in {catalog.get("name", ""), file.path.stem}:  # esmini goes by the file's name
                    found.setdefault(name, []).extend((file, entry) for entry in catalog)
        return found

    def entry(self, reference: Node, tags: Collection[str]) -> Node:
        """The entry that a <CatalogReference> names. Its assignments are evaluated where the reference stands."""
        self._uses += 1
        if reference.depth >= MAX_CATALOG_DEPTH or self._uses > MAX_CATALOG_USES:
            limits = f"{MAX_CATALOG_DEPTH} references within each other, or {MAX_CATALOG_USES:,} in all"
            raise reference.error(f"is past the limit of {limits}")
        catalog, name = reference.text("catalogName"), reference.text("entryName")
        if catalog not in self._catalogs:
            known = suggest(catalog, self._catalogs) if self._catalogs else "Its <CatalogLocations> hold none"
            raise reference.error(f"names the catalog {catalog!r:.60}, which is not there. {known}")
        entries = {each.get("name", ""): (file, each) for file, each in reversed(self._catalogs[catalog])}
        if name not in entries:
            raise reference.error(f"names {name!r:.60}, which {catalog!r:.60} lacks. {suggest(name, sorted(entries))}")
        (file, element), given = entries[name], reference.assignments("ParameterAssignments")
        if tags and element.tag not in tags:
            raise reference.error(f"names a <{element.tag:.60}>, where {' or '.join(tags)} is needed")
        self._entries[element] = file
        entry = Node(self, file, element, self.root.scope, reference.depth + 1).declared(given)
        for unknown in given.keys() - {declared for declared, _, _ in entry.declarations("Parameter")}:
            self.note(f"{reference.where} assigns {unknown!r:.60}, which {name!r:.60} does not declare.")
        return entry

    def check_all_used(self) -> None:
        """Refuse the first element that was not read. Attributes that were not, and what is cosmetic, get notes."""
        attributes: dict[str, None] = {}
        for top, file in self._entries.items():
            waiting = [top]
            while waiting:
                if (element := waiting.pop()) in self.ignored:
                    continue
                if element not in self.used:
                    raise Node(self, file, element, {}).error("is not supported here, or is one too many")
                unread = (name for name in element.attrib if name not in self.used[element] and "}" not in name)
                attributes |= {f"{element.tag}'s {name:.60}": None for name in unread if name not in _IDLE_ATTRIBUTES}
                waiting += reversed(element)
        if self.cosmetic:
            self.note(f"Left out, since they only change how a scenario looks: {', '.join(self.cosmetic)}.")
        if attributes:
            self.note(f"'{self.file.path.name}' has attributes that are not used: {', '.join(attributes):.1000}.")
