"""Detects credentials: by their names, by their place in a URL or a command line, or by a known key format."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

SHORTEST_NUMBER = 6  # digits of a `key` or `token` that is taken for a credential

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_OWNER = "api|access|auth|private|secret|licen[cs]e|session|refresh|signing|encryption|subscription|client|account"
# These are matched against a name's words, in lower case and joined by spaces.
_CERTAIN = re.compile(
    rf"pass ?(word|wd|phrase|code)|secret(?!ary)|credential|({_OWNER}) ?(key|token)s?\b"
    r"|\b(pwd?|auth|authori[sz]ation|bearer|cookies?|creds|jwt)\b"
)
_LIKELY = re.compile(r"(\b(key|pass|sig|signature|pat)|token)$")
_METADATA = re.compile(
    r"\b(file|path|dir|folder|env|var|url|uri|endpoint|host|name|user|username|type|mode|method|scheme|header|length"
    r"|count|timeout|sock)$"
)
_OTHER_SENSE = re.compile(
    r"\b(sort|cache|dict|lookup|group|index|primary|public|map|obs|observation|input|output|state|feature|hot|eos|bos"
    r"|pad|unk|sep|cls|mask|stop|start|end|scene|sample|per|max|min|num|n|low|high|band|forward|first|second|to) ?"
    r"(key|token|pass)$"
)

_NAME, _QUOTED = r"(?P<name>[A-Za-z][\w.-]{0,80})", r"""\\?"(?P<double>[^"]+?)\\?"|'(?P<single>[^']+)'"""
_BARE = r"""(?P<bare>[^\s"']+)"""
_NAMED = [
    re.compile(rf"(?=(?:{pattern}))")  # a look-ahead, since one may lie inside the value of another
    for pattern in (
        rf"""[?&]{_NAME}=(?P<bare>[^\s"'&#]+)""",
        rf"(?<![\w.?&]){_NAME}=(?:{_QUOTED}|{_BARE})",
        rf"(?<![\w-])--?{_NAME}\s+(?:{_QUOTED}|(?!-){_BARE})",
        rf"""(?<![\w./]){_NAME}\\?["']?:\s*(?:Bearer |Basic |Token )?(?:{_QUOTED}|(?<=\s){_BARE})""",
    )
]
_LOGIN = re.compile(r"""://(?P<login>[^\s/:"]*:(?!\d+[/?][^\s@]*/|\d+/@)[^\s"]*|[^\s/"?]+)@(?=[^\s@/]*(?:[\s/]|$))""")
_KEY_FORMATS = re.compile(
    r"(?<![\w-])(?:sk-[\w-]{16,}|hf_[A-Za-z0-9]{30,}|gh[opsu]_\w{30,}|github_pat_\w{30,}|AIza[\w-]{35}"
    r"|eyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]+)|(?<=Bearer )[\w.~+/=-]{8,}"
)
_VARIABLE = re.compile(r"\$[A-Z_][A-Z0-9_]*|\$\{\w+\}")


class Span(NamedTuple):
    start: int
    end: int
    name: str


def is_secret(name: str, value: object) -> bool:
    """`api_key` is one. `max_tokens`, `sort_key`, `use_auth=true` and the name of a file that holds a key are not."""
    words = " ".join(_WORDS.findall(name)).lower()
    is_small = isinstance(value, float) or (isinstance(value, int) and len(str(value)) < SHORTEST_NUMBER)
    is_likely = _LIKELY.search(words) and not _OTHER_SENSE.search(words) and not is_small
    if _METADATA.search(words) or not (is_likely or _CERTAIN.search(words)):
        return False
    if isinstance(value, str):
        return bool(value) and not _VARIABLE.fullmatch(value) and not os.path.isfile(value)  # noqa: PTH113, as it may be long
    return value is not None and not isinstance(value, bool)


def secrets_in(text: str) -> list[Span]:
    """Where the text holds secrets. The spans are in order, and do not overlap."""
    spans: list[Span] = []
    for span in sorted(_candidates(text), key=lambda span: (span.start, -span.end)):
        if not spans or span.start >= spans[-1].end:
            spans.append(span)
    return spans


def _candidates(text: str) -> Iterator[Span]:
    for pattern in _NAMED:
        for found in pattern.finditer(text):
            if is_secret(found["name"], found[value := str(found.lastgroup)]):
                yield Span(*found.span(value), found["name"])
    for found in _LOGIN.finditer(text):
        if not _VARIABLE.fullmatch(found["login"].rpartition(":")[2]):
            yield Span(*found.span("login"), "login")
    yield from (Span(*found.span(), "key") for found in _KEY_FORMATS.finditer(text))
