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

from hdsim.errors import InputError
from hdsim.extras import missing_extra
from hdsim.io.plain_text import HIDDEN, plain
from hdsim.secrets.detection import is_secret
from hdsim_drivers.llm.client import Completion, Prompt
from hdsim_drivers.llm.openai_wire import read_completion, rejected_field, request_body
from hdsim_drivers.llm.request import ModelError

OPENAI_URL = "https://api.openai.com/v1"

_KEY_IN_A_PATH = re.compile(r".{16,}|(?=.*\d).{8,}")  # as some gateways take one

# By address and model: the optional fields that the server has rejected, so that a process finds out only once.
_rejected: dict[str, set[str]] = {}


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
        if not is_address:  # not quoted, as it may hold a password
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
        """Servers quote a wrong key back, whole or with its middle starred out."""
        cause = re.sub(r"\bsk-[\w*-]+|\S*\*{4,}\S*", HIDDEN, plain(cause, self._secrets)[:2000])
        line = " ".join("".join(character if character.isprintable() else " " for character in cause).split())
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
