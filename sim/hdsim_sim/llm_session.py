"""An episode's use of its language model: the caps on calls, the fallback, and the log of replies."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from hdsim.recording.files import FORMAT
from hdsim_drivers.llm.interface import ModelError
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.llm.model import LanguageModel
from hdsim_drivers.llm.specs import open_model
from hdsim_sim.settings import EpisodeSettings

Result = TypeVar("Result")


def ledger_for(settings: EpisodeSettings, path: Path | None = None) -> Ledger:
    """Episodes whose ledgers have one `path` share the caps."""
    return Ledger(settings.llm_max_calls, settings.llm_max_tokens, path)


class LlmSession:
    def __init__(self, settings: EpisodeSettings, ledger: Ledger | None = None) -> None:
        self.model = open_model(settings.llm, ledger or ledger_for(settings))
        self._may_fall_back = settings.llm_fallback
        self._failure: str | None = None

    def consult(self, with_model: Callable[[LanguageModel], Result], without: Callable[[], Result]) -> Result:
        """`without` serves for `library`, and with `--llm-fallback` from the model's first failure on."""
        if self.model is None or self._failure:
            return without()
        try:
            return with_model(self.model)
        except ModelError as error:
            if not self._may_fall_back:
                raise
            self._failure = str(error)
            return without()

    def summary(self) -> dict[str, Any] | None:
        """For episode.json. None if the model was never needed."""
        if self.model is None or not (self.model.record or self._failure):
            return None
        rejected = sum(
            exchange["reply"]["error"] is not None for exchange in self.model.record if exchange["request"]["outside"]
        )
        return {"model": self.model.spec, **self.model.usage._asdict(), "rejected": rejected, "fallback": self._failure}

    def replies(self) -> str:
        """The text of replies.jsonl."""
        exchanges = self.model.record if self.model else ()
        return "".join(json.dumps({"format": FORMAT, **exchange}) + "\n" for exchange in exchanges)
