"""Parses and validates a reply as JSON, an option or free text. Every reply is checked, whatever a server promised."""

import json
import re
from typing import Any

from pydantic import ValidationError

from hdsim_drivers.llm.interface import Request

MAX_REPLY_CHARACTERS = 100_000
MAX_ERROR_CHARACTERS = 400
CHOICE_FIELD = "answer"  # where structured output puts the chosen option

_THINKING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)


class InvalidReply(ValueError):
    """A reply cannot be used. The message, such as "it is empty", can be shown to the model and to the user."""


def without_thinking(text: str) -> str:
    """The text without the `<think>` block that some servers leave at the start of a reasoning model's reply."""
    return _THINKING.sub("", text)


def is_json(text: str) -> bool:
    """Whether the text starts like a JSON object."""
    return bool(re.match(r"\s*(```\w*\s*)?\{", text))


def describe_form(request: Request) -> str:
    """The instruction on the reply's form, for a model whose decoding cannot be constrained."""
    if request.options:
        return f"Answer with exactly one of these and nothing else: {' | '.join(request.options)}"
    if (schema := request.json_schema) and not request.words:
        return f"Answer with JSON and nothing else. It must fit this JSON Schema: {json.dumps(schema)}"
    return ""


def read_value(request: Request, text: str) -> Any:
    if not text.strip():
        raise InvalidReply("it is empty")
    if len(text) > MAX_REPLY_CHARACTERS:
        raise InvalidReply(f"it is longer than {MAX_REPLY_CHARACTERS} characters")
    if request.options:
        return _read_option(request, text)
    if request.schema is None:
        return _tidy(text)
    document = request.words.read(_tidy(text)) if request.words and not is_json(text) else _read_json(text)
    if isinstance(request.schema, type):
        try:
            return request.schema.model_validate_json(json.dumps(document))
        except ValidationError as error:
            raise _schema_error([(fault["loc"], fault["msg"]) for fault in error.errors()]) from None
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(request.schema)
    if faults := [(tuple(fault.absolute_path), fault.message) for fault in validator.iter_errors(document)]:
        raise _schema_error(faults)
    return document


def _tidy(text: str) -> str:
    return text.encode(errors="replace").decode().strip()


def _schema_error(faults: list[tuple[tuple[int | str, ...], str]]) -> InvalidReply:
    listed = "; ".join(f"{'.'.join(map(str, place)) or 'top level'}: {cause}" for place, cause in faults[:5])
    printable = "".join(character if character.isprintable() else " " for character in listed)
    return InvalidReply(f"it does not fit the schema ({printable[:MAX_ERROR_CHARACTERS]})")


def _read_json(text: str) -> Any:
    """The first object or array, so that a code fence or a word of introduction does no harm."""
    text = text.strip()
    start = None if text.startswith('"') else re.search(r"[{\[]", text)
    try:
        document, _ = json.JSONDecoder().raw_decode(text, start.start() if start else 0)
        json.dumps(document, allow_nan=False, ensure_ascii=False).encode()  # no infinities, no lone surrogates
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else "a value cannot be represented"
        raise InvalidReply(f"it is not JSON ({cause})") from None
    return document


def _plain(text: str) -> str:
    return text.strip(" \t\r\n.!\"'`*").casefold()


def _read_option(request: Request, text: str) -> str:
    """The option that the reply, or its first line or sentence, is. A mere mention ("do not go") does not count."""
    if text in request.options:
        return text
    if text.lstrip().startswith(("{", "```json")):
        document = _read_json(text)
        text = str(document.get(CHOICE_FIELD)) if isinstance(document, dict) else ""
    by_plain = {_plain(option): option for option in request.options}
    for said in (text, re.split(r"[.:\n]", text.strip(), maxsplit=1)[0]):
        if _plain(said) in by_plain:
            return by_plain[_plain(said)]
    raise InvalidReply(f"it is not one of: {' | '.join(request.options)}")
