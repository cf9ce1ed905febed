"""Detects credentials in a stack's arguments, and keeps them out of settings, files and messages.

A credential is known by its name, by its place in a URL or a command line, or by its format. It stays in memory, and a
reference such as `${HDSIM_SECRET_API_KEY}` takes its place. In a process that lacks it, that variable supplies it.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from hdsim.errors import InputError
from hdsim.io.plain_text import SHORTEST_INSIDE_A_WORD, plain

SHORTEST_NUMBER = 6  # digits that a number named `key` or `token` needs to count as a credential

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
    re.compile(rf"(?=(?:{pattern}))")  # a look-ahead, since one match may lie inside the value of another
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

PREFIX = "HDSIM_SECRET_"
SHORTEST = 3  # characters; a shorter secret is not hidden in messages

_REFERENCE = re.compile(rf"\$\{{({PREFIX}\w+)\}}")
_kept: dict[str, Any] = {}  # this process's secrets, by the name of their variable


class Span(NamedTuple):
    start: int
    end: int
    name: str


def is_secret(name: str, value: object) -> bool:
    """Whether a named value is a credential: `api_key` is; `max_tokens`, `use_auth=true` and a key's path are not."""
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


def concealed(value: Any, name: str = "") -> Any:
    """A JSON value with a reference in place of each secret. The keys of a dict are the names of its values."""
    found: dict[str, Any] = {}
    result = _conceal(value, name, name, found)
    _kept.update(found)
    return result


def without_secrets(value: Any) -> Any:
    """As `concealed`, for a value that is only shown: its secrets are not kept."""
    return _conceal(value, "", "", {})


def revealed(value: Any) -> Any:
    """The value with its secrets put back, for the stack alone. Raises `InputError` if a secret is not at hand."""
    if isinstance(value, dict):
        return {key: revealed(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(revealed, value))
    if not isinstance(value, str):
        return value
    if whole := _REFERENCE.fullmatch(value):
        return _secret(whole[1], typed=True)
    return _REFERENCE.sub(lambda found: str(_secret(found[1], typed=False)), value)


def kept_secrets() -> dict[str, Any]:
    """All secrets, to hand to another process of hdsim's, which passes them to `keep_secrets`."""
    return dict(_kept)


def secrets_for(value: Any) -> dict[str, Any]:
    """The secrets that a value refers to, for a process that has another environment."""
    texts = ((found[1], found[0] == text) for text in _texts(value) for found in _REFERENCE.finditer(text))
    return {variable: _secret(variable, typed=whole) for variable, whole in texts}


def keep_secrets(secrets: Mapping[str, Any]) -> None:
    _kept.update(secrets)


def secret_texts() -> list[str]:
    """Every spelling to keep out of a message: of the secrets that are kept, and of those in the environment."""
    values = list(_kept.values())
    for variable, value in os.environ.items():
        looks_like_one = len(value) >= SHORTEST_INSIDE_A_WORD and not value.startswith("/")
        if variable.startswith(PREFIX):
            values.append(_typed(value))
        elif looks_like_one and is_secret(variable, value):
            values.append(value)
        elif "://" in value:
            values += [value[start:end] for start, end, _ in secrets_in(value)]
    return sorted({each for text in _texts(values) for each in _spellings(text) if len(each) >= SHORTEST})


def printable(text: str) -> str:
    """The text without secrets, escape codes or control characters."""
    return plain(text, secret_texts())


def _conceal(value: Any, name: str, path: str, found: dict[str, Any]) -> Any:
    def reference(secret: Any, *words: str) -> str:
        variable = first = PREFIX + "_".join(re.findall(r"[A-Z0-9]+", " ".join(words).upper()))
        while variable in found:
            variable = f"{first}_{len(found) + 1}" if variable == first else f"{variable}_"
        found[variable] = secret
        return f"${{{variable}}}"

    if isinstance(value, dict):
        within = "secret " * is_secret(name, value)
        return {key: _conceal(each, f"{within}{key}", f"{path} {key}", found) for key, each in value.items()}
    if is_secret(name, value) and not _REFERENCE.search(repr(value)):
        return reference(value, path)
    if isinstance(value, list):  # a list may be the words of a command line
        flags = [word if re.fullmatch(r"--?[\w-]+", word := str(each)) else "" for each in ("", *value)]
        return [_conceal(each, flag, f"{path} {flag}", found) for each, flag in zip(value, flags, strict=False)]
    if not isinstance(value, str):
        return value
    parts, done = [], 0
    for start, end, word in secrets_in(value):
        if not _REFERENCE.search(secret := value[start:end]):
            parts += [value[done:start], reference(secret, path, word)]
            done = end
    return "".join(parts) + value[done:]


def _secret(variable: str, typed: bool) -> Any:
    if variable in _kept:
        return _kept[variable]
    if variable not in os.environ:
        raise InputError(f"The stack needs a secret, which hdsim never saves. Set the variable {variable} to it.")
    return _typed(os.environ[variable]) if typed else os.environ[variable]


def _typed(text: str) -> Any:
    """Parse a value as `--stack-arg` does."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _spellings(text: str) -> Iterator[str]:
    """A secret's plain and escaped spellings, and those of a login's password and of any long part."""
    parts = [part for part in re.split(r"[\s:;,&]", text) if len(part) >= SHORTEST_INSIDE_A_WORD]
    for each in (text, text.partition(":")[2], *parts):
        yield from (each, unquote(each), repr(each)[1:-1], json.dumps(each)[1:-1], quote(each, "", errors="replace"))
