"""Parses `--llm`, and opens that model. Nothing is loaded or contacted until a request misses the cache."""

from functools import lru_cache

from hdsim.errors import InputError, suggest
from hdsim.secrets import secrets_in
from hdsim_drivers.llm.cache import ReplyCache
from hdsim_drivers.llm.interface import Client
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.llm.local.client import LocalClient
from hdsim_drivers.llm.model import LanguageModel

LIBRARY = "library"
# The model for plain `--llm hf`. SmolLM2-360M and flan-t5-base are slower, and choose no better.
DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

_local_client = lru_cache(maxsize=2)(LocalClient)


def parse_spec(spec: str) -> tuple[str, str]:
    """The provider and the model's name, which is empty for `library` and plain `hf`."""
    refuse_secrets(spec)
    provider, colon, name = (part.strip() for part in spec.partition(":"))
    provider = provider.lower()
    if (provider in (LIBRARY, "hf") and not colon) or (provider in ("openai", "hf") and name):
        return provider, name
    forms = [LIBRARY, "hf", "hf:NAME_OR_FOLDER", "openai:MODEL"]
    raise InputError(f"--llm '{spec}' names no model. {suggest(spec, forms)}")


def refuse_secrets(spec: str) -> None:
    """Raise if `--llm` holds a secret, since a model's name is shown, and saved with its replies."""
    if secrets_in(spec):
        raise InputError("--llm holds a key or a password. Those go in OPENAI_API_KEY, OPENAI_BASE_URL or HF_TOKEN.")


def open_client(spec: str) -> Client | None:
    provider, name = parse_spec(spec)
    if provider == "openai":
        from hdsim_drivers.llm.openai_client import OpenAIClient

        return OpenAIClient(name)
    return _local_client(name or DEFAULT_CHAT_MODEL) if provider == "hf" else None


def open_model(
    spec: str, ledger: Ledger | None = None, cache: bool = True, fath_key: bytes | None = None
) -> LanguageModel | None:
    """The model, or None for `library`. Opening is cheap: a process loads a local model's weights once."""
    client = open_client(spec)
    return LanguageModel(spec, client, ledger, ReplyCache() if cache else None, fath_key) if client else None
