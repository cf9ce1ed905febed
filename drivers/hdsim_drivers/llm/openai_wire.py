"""Builds the body of an OpenAI chat-completion request, and reads the response of any compatible server."""

import math
import re
from typing import Any

from pydantic import AliasPath, BaseModel, Field

from hdsim_drivers.llm.client import REASONING_TOKENS, Completion, Prompt, estimate_tokens
from hdsim_drivers.llm.reply_parsing import CHOICE_FIELD

TOP_LOGPROBS = 5  # the most that every known server allows

_OPTIONAL_FIELDS = ("response_format", "logprobs", "max_tokens", "max_completion_tokens", "temperature", "seed")
_STRUCTURED_OUTPUT = re.compile(r"response.format|schema|grammar|structured|guided")
_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|large)")


def request_body(model: str, prompt: Prompt, rejected: set[str]) -> dict[str, Any]:
    """`max_tokens` is tried first, as more servers honour it. Those that reject it are reasoning models."""
    optional: dict[str, Any] = {"temperature": prompt.temperature, "seed": prompt.seed, "max_tokens": prompt.max_tokens}
    if "max_tokens" in rejected:
        optional["max_completion_tokens"] = prompt.max_tokens + REASONING_TOKENS
    if prompt.options:
        optional["logprobs"] = True
    schema = prompt.schema
    if prompt.options:
        schema = {"type": "object", "properties": {CHOICE_FIELD: {"type": "string", "enum": list(prompt.options)}}}
    if schema and schema.get("type") == "object" and prompt.frame is None:  # under FATH a reply is tagged text
        format_ = {"name": "reply", "schema": _strict(schema), "strict": True}
        optional["response_format"] = {"type": "json_schema", "json_schema": format_}
    body = {name: value for name, value in optional.items() if name not in rejected}
    if "logprobs" in body:
        body["top_logprobs"] = TOP_LOGPROBS
    return {"model": model, "messages": [message._asdict() for message in prompt.messages], **body}


def rejected_field(body: dict[str, Any], status: int, complaint: str) -> str | None:
    """The optional field to leave out after an HTTP error, or None if leaving one out cannot help."""
    complaint = _STRUCTURED_OUTPUT.sub("response_format", complaint.lower())
    if status not in (400, 422, 500, 501) or _TOO_LONG.search(complaint):
        return None
    suspects = [name for name in _OPTIONAL_FIELDS if name in complaint]
    if status != 500:  # which may be any fault of the server's, unless it names a field
        suspects += ["response_format", "logprobs"]
    return next((name for name in suspects if name in body), None)


def _strict(schema: Any) -> Any:
    """Strict mode wants every property required and no others, `anyOf` for `oneOf`, and a `$ref` alone."""
    if isinstance(schema, list):
        return [_strict(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    strict: dict[str, Any] = {}
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions"):
            strict[key] = {name: _strict(member) for name, member in value.items()}
        elif key in ("items", "prefixItems", "anyOf", "oneOf", "allOf"):
            strict["anyOf" if key == "oneOf" else key] = _strict(value)
        elif key not in ("default", "discriminator"):
            strict[key] = value
    if "properties" in schema:
        strict |= {"required": list(schema["properties"]), "additionalProperties": False}
    return strict


class _Token(BaseModel):
    token: str
    logprob: float = Field(allow_inf_nan=False)
    top_logprobs: "list[_Token] | None" = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Part(BaseModel):
    text: str = ""


class _Response(BaseModel):
    """Looser than the openai package's `ChatCompletion`, which compatible servers do not keep to."""

    choices: list[dict[str, Any]]
    content: str | list[_Part] | None = Field(None, validation_alias=AliasPath("choices", 0, "message", "content"))
    refusal: str | None = Field(None, validation_alias=AliasPath("choices", 0, "message", "refusal"))
    finish_reason: str | None = Field(None, validation_alias=AliasPath("choices", 0, "finish_reason"))
    # Malformed log-probabilities are done without.
    logprobs: _Logprobs | Any = Field(
        None, validation_alias=AliasPath("choices", 0, "logprobs"), union_mode="left_to_right"
    )
    prompt_tokens: int | None = Field(None, validation_alias=AliasPath("usage", "prompt_tokens"), ge=0, lt=2**31)
    reply_tokens: int | None = Field(None, validation_alias=AliasPath("usage", "completion_tokens"), ge=0, lt=2**31)


def read_completion(body: str, prompt: Prompt) -> Completion:
    """Raises `ValueError` if it is not a chat completion. Tokens that the server does not count are estimated."""
    response = _Response.model_validate_json(body)
    content = response.content or ""
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    tokens = response.logprobs.content if isinstance(response.logprobs, _Logprobs) else None
    return Completion(
        text,
        response.prompt_tokens or prompt.estimated_tokens,
        response.reply_tokens or estimate_tokens(text),
        _probabilities(tokens, prompt) if tokens and prompt.options else None,
        tuple(token.logprob for token in tokens) if tokens else None,
        cut_off=response.finish_reason == "length",
        refused=bool(response.refusal) or response.finish_reason == "content_filter",
    )


def _probabilities(tokens: list[_Token], prompt: Prompt) -> dict[str, float] | None:
    """From the alternatives to the answer's first token, if that token tells the options apart."""
    text = "".join(token.token for token in tokens)
    lead_in = re.escape(prompt.frame.opening.split()[-1]) if prompt.frame else rf'"{CHOICE_FIELD}"\s*:'
    found = re.search(rf"{lead_in}[\s\"'`*]*", text) or re.match(r"[\s\"'`*]*", text)
    offset = found.end() if found else 0
    for token in tokens:
        if offset < len(token.token):
            break
        offset -= len(token.token)
    else:
        return None
    weights = dict.fromkeys(prompt.options, 0.0)
    for spelling, logprob in {other.token: other.logprob for other in [*(token.top_logprobs or []), token]}.items():
        start = spelling.strip(" \t\n\"'`*.:{}").casefold()
        begun = [option for option in prompt.options if start and option.casefold().startswith(start)]
        if len(begun) > 1 or (spelling == token.token and not begun):
            return None
        for option in begun:
            weights[option] += math.exp(min(logprob, 0.0))
    total = sum(weights.values())
    return {option: weight / total for option, weight in weights.items()} if token.top_logprobs and total else None
