"""Decodes a user's text file, in whichever usual encoding an editor, a shell or a spreadsheet saved it."""

from pathlib import Path

from hdsim.errors import InputError
from hdsim.io.files import read_at_most

# Among more candidates than these, a short file with one accent could be taken for another alphabet.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be cp1252"


def read_text(path: Path, limit: int) -> str:
    """A file of up to `limit` bytes, with line feeds for line endings and without a byte-order or end-of-file mark."""
    import chardet  # slow to load, and many runs read no file

    content = read_at_most(path, limit)
    detected = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS.split())
    try:
        text = content.decode(detected["encoding"] or "cp1252")  # it names none for text with a terminal's codes
    except UnicodeDecodeError as error:
        raise InputError(
            f"'{path}', byte {error.start}: this is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\0\x1a")
