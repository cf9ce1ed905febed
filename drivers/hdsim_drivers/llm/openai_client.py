"""The `openai:` client, for OpenAI and every compatible server.

The openai package retries time-outs, lost connections, 408, 409, 429 and 5xx, with backoff or as `Retry-After` asks.
"""

import math
import os
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, as_completed
from functools import cached_property
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AliasPath, BaseModel, Field

from hdsim.errors import InputError, missing_extra
from hdsim.io.plain_text import HIDDEN, one_line, plain
from hdsim.secrets import is_secret
from hdsim_drivers.llm.interface import REASONING_TOKENS, Completion, ModelError, Prompt, estimate_tokens
from hdsim_drivers.llm.reply_parsing import CHOICE_FIELD

OPENAI_URL = "https://api.openai.com/v1"

_KEY_IN_A_PATH = re.compile(r".{16,}|(?=.*\d).{8,}")  # some gateways take the key as a segment of the path

# By address and model: the optional fields that the server has rejected, so that a process finds out only once.
_rejected: dict[str, set[str]] = {}

TOP_LOGPROBS = 5  # the most that every known server allows

_OPTIONAL_FIELDS = ("response_format", "logprobs", "max_tokens", "max_completion_tokens", "temperature", "seed")
_STRUCTURED_OUTPUT = re.compile(r"response.format|schema|grammar|structured|guided")
_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|large)")


def _number_from_environment(variable: str, default: int, least: float) -> float:
    text = os.environ.get(variable) or str(default)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not least <= number < math.inf:
        raise InputError(f"{variable} '{text}' is not a number of at least {least:g}.")
    return number


class OpenAIClient:
    constrains = False

    def __init__(self, model: str) -> None:
        self._model, self._spec = model, f"openai:{model}"
        self._url = os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI_URL
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        try:
            parts = urlsplit(self._url)
            is_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_address = False
        if not is_address:  # the message does not quote the URL, which may hold a password
            raise InputError("OPENAI_BASE_URL is not an address of the form http://HOST:PORT/v1.")
        if "@" in parts.query + parts.fragment or re.search(r"(?<!/)@", parts.path):
            raise InputError("OPENAI_BASE_URL has an @ after its host. In a password, write / ? # as %2F %3F %23.")
        # The login and the query are sent apart from the address, which libraries put in their logs and errors.
        self._base = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self._query = dict(parse_qsl(parts.query))
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        self._login = b64encode(f"{user}:{password}".encode()).decode() if user or password else ""
        keys = [segment for segment in parts.path.split("/") if _KEY_IN_A_PATH.fullmatch(segment)]
        keys += [value for name, value in self._query.items() if is_secret(name, value)]
        secrets = self._key, parts.password, password or user, self._login, parts.query, *keys
        self._secrets = [secret for secret in secrets if secret]
        self._address = self._hide_secrets(self._base)
        self._timeout = _number_from_environment("HDSIM_LLM_TIMEOUT", 120, 0.01)
        self._retries = int(_number_from_environment("HDSIM_LLM_RETRIES", 4, 0))
        self.batch_size = int(_number_from_environment("HDSIM_LLM_CONCURRENCY", 8, 1))
        self.identity = f"{self._spec} at {self._base}"  # only its digest is saved

    @cached_property
    def _api(self) -> Any:
        try:
            import openai
        except ModuleNotFoundError:
            raise missing_extra(f"--llm '{self._spec}'", "llm") from None
        if not self._key and self._url == OPENAI_URL:
            raise ModelError(f"--llm '{self._spec}' needs OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise ModelError("OPENAI_API_KEY holds a character that no key has. Copy it again.")
        # Local servers take any key, but the package insists on one.
        key = self._key or "none"
        return openai.OpenAI(
            api_key=key,
            base_url=self._base,
            default_headers={"Authorization": f"Basic {self._login}"} if self._login else None,
            default_query=self._query,
            timeout=self._timeout,
            max_retries=self._retries,
        )

    def complete(self, prompts: Sequence[Prompt]) -> Iterator[tuple[int, Completion]]:
        api = self._api
        pending: dict[Future[Completion], int] = {Future(): index for index in range(len(prompts))}
        for future, index in pending.items():  # daemons, so that Ctrl-C does not wait for a slow server
            Thread(target=self._resolve, args=(future, api, prompts[index]), daemon=True).start()
        failure = None
        for future in as_completed(pending):
            if future.exception() is None:
                yield pending[future], future.result()
            failure = failure or future.exception()
        if failure:
            raise failure

    def _resolve(self, future: Future[Completion], api: Any, prompt: Prompt) -> None:
        try:
            future.set_result(self._call(api, prompt))
        except Exception as error:
            future.set_exception(error)

    def _call(self, api: Any, prompt: Prompt) -> Completion:
        import openai

        known = _rejected.setdefault(self.identity, set())
        rejected = set(known)
        while True:
            body = request_body(self._model, prompt, rejected)
            try:
                response = api.chat.completions.with_raw_response.create(**body)
            except openai.APIStatusError as error:
                if (field := rejected_field(body, error.status_code, error.message)) is None:
                    raise self._failure(_explain(error)) from None
                rejected.add(field)
                continue
            except openai.APITimeoutError:
                raise self._failure(f"no reply within {self._timeout:g} s (HDSIM_LLM_TIMEOUT)") from None
            except openai.APIConnectionError as error:
                raise self._failure(f"the server cannot be reached ({error.__cause__ or error})") from None
            known |= rejected
            try:
                return read_completion(self._hide_secrets(response.text), prompt)
            except ValueError:
                raise self._failure(f"the reply is not a chat completion: {response.text}") from None

    def _hide_secrets(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= 8:  # a shorter one is a placeholder, such as "ollama", and may be a word of the reply
                text = text.replace(secret, HIDDEN)
        return text

    def _failure(self, cause: str) -> ModelError:
        """An error without secrets. Servers quote a wrong key back, whole or with its middle starred out."""
        cause = re.sub(r"\bsk-[\w*-]+|\S*\*{4,}\S*", HIDDEN, plain(cause, self._secrets)[:2000])
        line = one_line(cause)
        return ModelError(f"--llm '{self._spec}' at {self._address} failed: {line[:400].rstrip('.')}.")


def _explain(error: Any) -> str:
    said = error.body.get("message") if isinstance(error.body, dict) else None
    meaning = {
        401: "the key was not accepted; check OPENAI_API_KEY",
        403: "access was denied",
        404: "there is no such model or path; OPENAI_BASE_URL usually ends in /v1",
        429: "the quota is used up" if error.code == "insufficient_quota" else "the rate limit outlasted the retries",
    }.get(error.status_code, "the server has a fault" if error.status_code >= 500 else "the request was rejected")
    return f"{meaning} (HTTP {error.status_code}: {said or error.message})"


def request_body(model: str, prompt: Prompt, rejected: set[str]) -> dict[str, Any]:
    """The request, without `rejected` fields. Reasoning models reject `max_tokens`, so get a field of their own."""
    optional: dict[str, Any] = {"temperature": prompt.temperature, "seed": prompt.seed, "max_tokens": prompt.max_tokens}
    if "max_tokens" in rejected:
        optional["max_completion_tokens"] = prompt.max_tokens + REASONING_TOKENS
    if prompt.options:
        optional["logprobs"] = True
    schema = prompt.schema
    if prompt.options:
        schema = {"type": "object", "properties": {CHOICE_FIELD: {"type": "string", "enum": list(prompt.options)}}}
    if schema and schema.get("type") == "object" and prompt.frame is None:  # a framed reply is tagged text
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
    if status != 500:  # a 500 may be any fault of the server's, so it counts only if it names a field
        suspects += ["response_format", "logprobs"]
    return next((name for name in suspects if name in body), None)


def _strict(schema: Any) -> Any:
    """The schema for strict mode: every property required and no others, `anyOf` for `oneOf`, and a `$ref` alone."""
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
    # Malformed log-probabilities are ignored.
    logprobs: _Logprobs | Any = Field(
        None, validation_alias=AliasPath("choices", 0, "logprobs"), union_mode="left_to_right"
    )
    prompt_tokens: int | None = Field(None, validation_alias=AliasPath("usage", "prompt_tokens"), ge=0, lt=2**31)
    reply_tokens: int | None = Field(None, validation_alias=AliasPath("usage", "completion_tokens"), ge=0, lt=2**31)


def read_completion(body: str, prompt: Prompt) -> Completion:
    """Parse a chat completion, or raise `ValueError`. Tokens that the server does not count are estimated."""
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
    """The options' probabilities, from the alternatives to the answer's first token, if that tells them apart."""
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
