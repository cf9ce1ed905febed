"""From an episode's settings to the hooks that make its drivers deliberate."""

from collections.abc import Sequence

from hdsim.errors import InputError
from hdsim_drivers.deliberation.model_chooser import ask_model
from hdsim_drivers.deliberation.situation import Chooser, Decision, Situation
from hdsim_sim.deliberation.hook import Deliberation
from hdsim_sim.deliberation.roadside import Roadside
from hdsim_sim.deliberation.selection import Selection
from hdsim_sim.hooks import Hook
from hdsim_sim.llm_session import LlmSession
from hdsim_sim.settings import EpisodeSettings


def deliberation_hooks(
    settings: EpisodeSettings, llm_session: LlmSession, chooser: Chooser | None = None
) -> list[Hook]:
    """Without a `chooser`, the model chooses. Raises `InputError` for settings that cannot work."""
    if settings.deliberate is None:
        for flag, texts in (("--sign", settings.sign), ("--broadcast", settings.broadcast)):
            if texts:
                raise InputError(f"{flag} {texts[0][:80]!r} needs --deliberate: other drivers read nothing.")
        if chooser is not None:
            raise InputError("A chooser needs `deliberate`, which says for whom it chooses.")
        return []
    selection, roadside = Selection(settings.deliberate), Roadside(settings.sign, settings.broadcast)
    if chooser is None and llm_session.model is None:
        raise InputError(f"--deliberate '{settings.deliberate}' needs a model to choose: add --llm, such as --llm hf.")

    def by_model(situations: Sequence[Situation]) -> list[Decision | None]:
        return llm_session.consult(lambda model: ask_model(model, situations), lambda: [None for _ in situations])

    return [selection, Deliberation(chooser or by_model, [roadside])]
