"""Decodes a user's text file, in whichever usual encoding an editor, a shell or a spreadsheet saved it."""

import os
import re
from functools import partial
from itertools import islice
from pathlib import Path

from hdsim.errors import InputError

# The encodings that chardet may choose. With more, a short file with one accent could be taken for another alphabet.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252"
_XML_DECLARATION = re.compile(rb"""^\s*<\?xml[^>]* encoding=["']([\w-]+)""")


def read_text(path: Path, limit: int) -> str:
    """Read a file of up to `limit` bytes. Line endings become line feeds; byte-order and end-of-file marks go."""
    import chardet  # slow to load, and many runs read no file
    from chardet.registry import lookup_encoding

    content = _read_at_most(path, limit)
    declared = filter(lookup_encoding, map(bytes.decode, _XML_DECLARATION.findall(content[:200])))
    detected = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=[*_ENCODINGS.split(), *declared])
    try:
        text = content.decode(detected["encoding"] or "cp1252")  # chardet names none for text with escape codes
    except UnicodeDecodeError as error:
        raise InputError(
            f"'{path}', byte {error.start}: this is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\0\x1a")


def _read_at_most(path: Path, limit: int) -> bytes:
    try:
        with path.expanduser().open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > limit
            # A part at a time, since `read(n)` sets n bytes aside however small the file is.
            content = b"".join(islice(iter(partial(file.read, 1 << 20), b""), 0 if too_large else (limit >> 20) + 1))
    except FileNotFoundError:
        raise InputError(f"'{path}' cannot be read: there is no such file.") from None
    except OSError as error:
        raise InputError(f"'{path}' cannot be read: {error.strerror}.") from None
    if too_large or len(content) > limit:
        raise InputError(f"'{path}' is larger than the limit of {limit >> 20} MB.")
    return content
