"""A language model as the rest of hdsim sees it: requests in; validated, repaired and cached replies out."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from hdsim.errors import InputError
from hdsim_drivers.llm.cache import ReplyCache
from hdsim_drivers.llm.fath import POLICY, Tags, seal, secret_key, unseal
from hdsim_drivers.llm.interface import (
    REASONING_TOKENS,
    CapReached,
    Client,
    Completion,
    Message,
    ModelError,
    Prompt,
    Reply,
    Request,
)
from hdsim_drivers.llm.ledger import Ledger, Usage
from hdsim_drivers.llm.reply_parsing import InvalidReply, describe_form, is_json, read_value, without_thinking

FRAME_TOKENS = 200  # for the tags and reasoning of FATH (Formatting AuThentication with Hash-based tags; see fath.py)
SHOWN_CHARACTERS = 2000  # characters of an invalid reply that are shown to the model when it is asked again
_CUT_OFF, _REFUSED = "it was cut off at the limit on tokens", "the model refused"
# The error itself is left out under FATH, as it may quote outside text.
_TRY_AGAIN = "Your last reply was rejected. Keep to the tags and to the form that is asked for."


class _Call(NamedTuple):
    key: str
    request: Request
    prompt: Prompt
    tags: Tags | None
    first_try: Reply | None  # the invalid first reply, if this call asks the model to repair it


class LanguageModel:
    """Answers requests. `usage` and `record` are its own, so open one for each episode. The ledger may be shared."""

    def __init__(
        self,
        spec: str,
        client: Client,
        ledger: Ledger | None = None,
        cache: ReplyCache | None = None,
        fath_key: bytes | None = None,
    ) -> None:
        self.spec, self.ledger = spec, ledger or Ledger()
        self.usage = Usage()
        self.record: list[dict[str, Any]] = []  # each request with its reply, in order, as JSON
        self._client, self._cache, self._fath_key = client, cache, fath_key or secret_key()

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        """A valid reply to each request, or `ModelError`."""
        replies = self._answer(requests, keep_invalid=False)
        for request, reply in zip(requests, replies, strict=True):
            if reply.error:
                about = f" ({request.purpose})" if request.purpose else ""
                raise ModelError(f"--llm '{self.spec}' gave no usable reply{about}: {reply.error}.")
        return replies

    def attempt(self, requests: Sequence[Request]) -> list[Reply]:
        """As `ask`, for a caller with a safe default: an invalid reply is returned with its `error`, and cached.

        A model that cannot be reached, or a cap, still raises `ModelError`.
        """
        return self._answer(requests, keep_invalid=True)

    def _answer(self, requests: Sequence[Request], keep_invalid: bool) -> list[Reply]:
        # FATH's tags are drawn only after a cache miss, so no key depends on them.
        keys = [request.digest(self._client.identity, POLICY if request.outside else "") for request in requests]
        distinct = dict(zip(keys, requests, strict=True))
        replies = {
            key: hit for key, request in distinct.items() if (hit := self._from_cache(key, request, keep_invalid))
        }
        calls = [self._prepare(key, request, None) for key, request in distinct.items() if key not in replies]
        if spared := len(requests) - len(calls):
            self._count(Usage(cached=spared), Usage())
        while calls:
            repairs = []
            for call, completion in self._complete(calls):
                reply = _to_reply(call, completion)
                if reply.error not in (None, _REFUSED) and call.first_try is None:
                    repairs.append(self._prepare(call.key, call.request, reply))
                else:
                    replies[call.key] = self._store(call, reply, keep_invalid)
            calls = repairs
        for key, request in zip(keys, requests, strict=True):
            reply_json = asdict(replace(replies[key], value=None))
            del reply_json["value"]
            self.record.append(
                {"model": self.spec, "purpose": request.purpose, "request": request.to_json(), "reply": reply_json}
            )
        return [replies[key] for key in keys]

    def _from_cache(self, key: str, request: Request, keep_invalid: bool) -> Reply | None:
        reply = self._cache.read(key) if self._cache else None
        if reply is None or self._cache is None:
            return None
        if reply.error is None:
            reply = _validated(request, reply)
            keep_invalid = False  # it was valid once, so the file or the validator has changed
        misfits = reply.probabilities is not None and reply.probabilities.keys() != set(request.options)
        if misfits or (reply.error and not keep_invalid):
            self._cache.discard(key)
            return None
        return reply

    def _store(self, call: _Call, reply: Reply, keep_invalid: bool) -> Reply:
        if self._cache and (reply.error is None or keep_invalid) and not self._cache.add(call.key, reply):
            return self._from_cache(call.key, call.request, keep_invalid) or reply
        return reply

    def _prepare(self, key: str, request: Request, first_try: Reply | None) -> _Call:
        *messages, last = request.messages
        max_tokens, frame, tags = request.max_tokens, None, None
        notes = [] if self._client.constrains else [describe_form(request)]
        if first_try and request.outside:
            notes.append(_TRY_AGAIN)
        messages.append(Message("user", "\n".join(filter(None, [last.content, *notes]))))
        nonce = request.digest(first_try is None)
        if request.outside:
            sealed, frame, tags = seal(messages, request.outside, self._fath_key, nonce)
            messages = list(sealed)
            max_tokens += 0 if self._client.constrains else FRAME_TOKENS
        elif first_try:
            complaint = f"That reply cannot be used: {first_try.error}. Reply again, with that put right."
            complaint += f"\n\n{last.content}" if request.words else ""  # or a small model only apologises
            messages += [Message("assistant", first_try.text or "(nothing)"), Message("user", complaint)]
        if first_try and first_try.error == _CUT_OFF:
            max_tokens = 4 * max_tokens + (0 if first_try.text.strip() else REASONING_TOKENS)
        seed = int(nonce[:8], 16) >> 1
        prompt = Prompt(
            tuple(messages), request.json_schema, tuple(request.options), frame, max_tokens, request.temperature, seed
        )
        if request.words and self._client.constrains:
            prompt = replace(prompt, schema=None, pattern=request.words.pattern)
        return _Call(key, request, prompt, tags, first_try)

    def _complete(self, calls: list[_Call]) -> Iterator[tuple[_Call, Completion]]:
        """Make the calls in batches, each as large as the caps allow."""
        while calls:
            reserved: dict[int, Usage] = {}
            try:
                self._reserve(calls[: self._client.batch_size], reserved)
                batch, calls = calls[: len(reserved)], calls[len(reserved) :]
                for index, completion in self._client.complete([call.prompt for call in batch]):
                    self._count(Usage(1, completion.prompt_tokens, completion.completion_tokens), reserved.pop(index))
                    yield batch[index], completion
            except InputError:  # release the reservations; after Ctrl-C they stay, as calls may still be answered
                for unused in reserved.values():
                    self._count(Usage(), unused)
                raise

    def _reserve(self, calls: list[_Call], reserved: dict[int, Usage]) -> None:
        for index, call in enumerate(calls):
            most = Usage(1, call.prompt.estimated_tokens, call.prompt.max_tokens)
            try:
                self.ledger.reserve(most)
            except CapReached:
                if index == 0:
                    raise
                return
            reserved[index] = most

    def _count(self, used: Usage, reserved: Usage) -> None:
        self.usage = self.usage.plus(used)
        self.ledger.add(used.plus(reserved, -1))


def _validated(request: Request, reply: Reply) -> Reply:
    try:
        return replace(reply, value=read_value(request, reply.text))
    except InvalidReply as error:
        return replace(reply, text=reply.text[:SHOWN_CHARACTERS], probabilities=None, error=str(error))


def _to_reply(call: _Call, completion: Completion) -> Reply:
    before = call.first_try or Reply("", calls=0)
    reply = Reply(
        "",
        calls=before.calls + 1,
        prompt_tokens=before.prompt_tokens + completion.prompt_tokens,
        completion_tokens=before.completion_tokens + completion.completion_tokens,
    )
    if completion.refused:
        return replace(reply, error=_REFUSED)
    text = without_thinking(completion.text)
    try:
        text = unseal(text, call.tags) if call.tags else text
    except InvalidReply as error:
        return replace(reply, error=_CUT_OFF if completion.cut_off else str(error))
    # A plain-text reply that hit the limit is rambling: do not retry with more tokens, but drop its unfinished line.
    rambling = completion.cut_off and call.request.words and text.strip() and not (call.tags or is_json(text))
    if rambling:
        text = text.strip().rpartition("\n")[0] or text
    reply = replace(reply, text=text, probabilities=completion.probabilities, token_logprobs=completion.token_logprobs)
    reply = _validated(call.request, reply)
    return replace(reply, error=_CUT_OFF) if reply.error and completion.cut_off and not rambling else reply
