"""Reading users' XML files: any usual encoding, no entities, and stated limits on size and nesting."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser
from xml.parsers import expat

from hdsim.errors import InputError
from hdsim.io.files import read_at_most

MAX_BYTES = 256 * 2**20
MAX_ELEMENTS = 5_000_000
MAX_DEPTH = 64

_CHUNK = 1 << 16  # characters parsed between checks of the limits
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
_WIDE_ENCODINGS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (b"<\0", "utf-16-le"),
    (b"\0<", "utf-16-be"),
)


def read_xml(path: Path | str) -> Element:
    return parse_xml(read_xml_text(path), str(path))


def read_xml_text(path: Path | str) -> str:
    """The text of a file, the same whatever its encoding and line endings."""
    content = read_at_most(Path(path), MAX_BYTES)
    return _decode(content, str(path)).replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff \t\n")


def parse_xml(text: str, name: str) -> Element:
    """The root element, with namespaces taken off every tag. `name` stands for the text in messages."""
    *_, root = iterate_xml(text, name)
    return root


def iterate_xml(text: str, name: str) -> Iterator[Element]:
    """Each child of the root as soon as it is complete, and then the root. Clear the children to save memory."""
    text = text.lstrip("\ufeff \t\r\n").rstrip("\0\x1a")
    if not text:
        raise InputError(f"'{name}' is empty.")
    if len(text) > MAX_BYTES:
        raise InputError(f"'{name}' is larger than the limit of {MAX_BYTES >> 20} MB.")
    parser: Any = XMLPullParser(("start", "end"))
    depth = count = 0
    try:
        _refuse_entities(text, name)
        for start in range(0, len(text) + _CHUNK, _CHUNK):
            if start < len(text):
                parser.feed(text[start : start + _CHUNK])
            else:
                parser.close()
            for event, element in parser.read_events():
                if event == "end":
                    depth -= 1
                    if depth <= 1:
                        yield element
                    continue
                depth, count = depth + 1, count + 1
                if depth > MAX_DEPTH:
                    raise InputError(f"'{name}': <{element.tag}> is nested deeper than the limit of {MAX_DEPTH}.")
                if element.tag[0] == "{":
                    element.tag = element.tag.rpartition("}")[2]
            if count > MAX_ELEMENTS:
                raise InputError(f"'{name}' has more elements than the limit of {MAX_ELEMENTS:,}.")
    except (ParseError, expat.ExpatError) as error:
        cause = "is cut off" if depth and start >= len(text) else "is not well-formed XML"
        raise InputError(f"'{name}' {cause}: {error}.") from None


def _decode(content: bytes, name: str) -> str:
    for mark, encoding in _WIDE_ENCODINGS:
        if content.startswith(mark):
            try:
                return content.decode(encoding)
            except UnicodeDecodeError as error:
                raise InputError(f"'{name}' is not valid {encoding} at byte {error.start}.") from None
    # Editors change a file's encoding and leave its declaration, so valid UTF-8 is taken as such.
    declared = _DECLARED_ENCODING.match(content)
    for encoding in ("utf-8", declared[1].decode() if declared else "cp1252", "cp1252"):
        try:
            text = content.decode(encoding)
        except (UnicodeError, LookupError):
            continue
        if "<" in text:
            return text
    return content.decode("latin-1")


def _refuse_entities(text: str, name: str) -> None:
    if "<!ENTITY" not in text:
        return

    def refuse(entity: str, *_: object) -> None:
        raise InputError(f"'{name}', line {scanner.CurrentLineNumber}: the XML entity '{entity}' is not allowed.")

    scanner = expat.ParserCreate()
    scanner.EntityDeclHandler = refuse
    scanner.Parse(text)
