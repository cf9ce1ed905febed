"""Parses a user's XML with defusedxml, which refuses entities, under stated limits on size and nesting."""

import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers.expat import errors

from defusedxml import EntitiesForbidden
from defusedxml.ElementTree import DefusedXMLParser, iterparse

from hdsim.errors import InputError
from hdsim.io.text_input import read_text

MAX_BYTES = 256 * 2**20
MAX_ELEMENTS = 5_000_000
MAX_DEPTH = 64

_CUT_OFF = (errors.XML_ERROR_NO_ELEMENTS, errors.XML_ERROR_UNCLOSED_TOKEN)
_PROLOG = re.compile(r"(?:\s*(?:<!--.*?-->|<\?xml\s.*?\?>))*", re.DOTALL)


def read_xml(path: Path | str) -> Element:
    """Parse an XML file, and return its root element."""
    *_, root = iterate_xml(read_xml_text(path), str(path))
    return root


def read_xml_text(path: Path | str) -> str:
    return read_text(Path(path), MAX_BYTES).lstrip(" \t\n")


def without_prolog(text: str) -> str:
    """The text with blanks for its declaration and opening comments. CARLA takes a licence above the declaration."""
    return _PROLOG.sub(lambda found: re.sub("[^\n]", " ", found[0]), text, count=1)


class _LineCounter(TreeBuilder):
    parser: Any
    lines: dict[Element, int]
    skipped: int  # lines before the text that the parser sees

    def start(self, tag: str, attributes: dict[str, str]) -> Element:
        element = super().start(tag, attributes)
        self.lines[element] = self.parser.CurrentLineNumber + self.skipped
        return element


def iterate_xml(text: str, name: str, lines: dict[Element, int] | None = None) -> Iterator[Element]:
    """Each child of the root as soon as it is complete, and then the root. Clear the children to save memory.

    Namespaces are removed from tags. Error messages call the text `name`. `lines` gets each element's line.
    """
    builder, line_count = TreeBuilder() if lines is None else _LineCounter(), text.count("\n")
    if not (text := text.lstrip("\ufeff \t\r\n").rstrip("\0")):
        raise InputError(f"'{name}' is empty.")
    if len(text) > MAX_BYTES:
        raise InputError(f"'{name}' is larger than the limit of {MAX_BYTES >> 20} MB.")
    parser = DefusedXMLParser(target=builder, encoding="utf-8")
    if isinstance(builder, _LineCounter) and lines is not None:
        builder.parser, builder.lines, builder.skipped = parser.parser, lines, line_count - text.count("\n")
    depth = count = 0
    try:
        for event, element in iterparse(BytesIO(without_prolog(text).encode()), ("start", "end"), parser):
            if event == "end":
                depth -= 1
                if depth <= 1:
                    yield element
                continue
            depth, count = depth + 1, count + 1
            element.tag = element.tag.rpartition("}")[2]
            if depth > MAX_DEPTH:
                raise InputError(f"'{name}': <{element.tag}> is nested deeper than the limit of {MAX_DEPTH}.")
            if count > MAX_ELEMENTS:
                raise InputError(f"'{name}' has more elements than the limit of {MAX_ELEMENTS:,}.")
    except EntitiesForbidden as error:
        raise InputError(f"'{name}': the XML entity '{error.name}' is not allowed.") from None
    except ParseError as error:
        cause = "is cut off" if depth and errors.messages[error.code] in _CUT_OFF else "is not well-formed XML"
        raise InputError(f"'{name}' {cause}: {error}.") from None
