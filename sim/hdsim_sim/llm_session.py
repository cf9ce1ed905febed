"""An episode's use of its language model: the caps on calls, the fallback, and the log of replies."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hdsim.recording.files import FORMAT
from hdsim_drivers.deliberation.model_chooser import ask_model
from hdsim_drivers.deliberation.situation import Decision, Situation
from hdsim_drivers.llm.interface import ModelError
from hdsim_drivers.llm.ledger import Ledger
from hdsim_drivers.llm.specs import open_model
from hdsim_sim.settings import EpisodeSettings


def ledger_for(settings: EpisodeSettings, path: Path | None = None) -> Ledger:
    """A ledger with the settings' caps. Episodes whose ledgers have one `path` share the caps."""
    return Ledger(settings.llm_max_calls, settings.llm_max_tokens, path)


class LlmSession:
    def __init__(self, settings: EpisodeSettings, ledger: Ledger | None = None) -> None:
        self.model = open_model(settings.llm, ledger or ledger_for(settings))
        self._may_fall_back = settings.llm_fallback
        self._failure: str | None = None

    def choose(self, situations: Sequence[Situation]) -> Sequence[Decision | None]:
        """The model as a `Chooser`. With `--llm-fallback`, it abstains from its first failure on."""
        try:
            if self.model and not self._failure:
                return ask_model(self.model, situations)
        except ModelError as error:
            if not self._may_fall_back:
                raise
            self._failure = str(error)
        return [None] * len(situations)

    def summary(self) -> dict[str, Any] | None:
        """The model's use, as `llm` in episode.json. None if the model was never needed."""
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
