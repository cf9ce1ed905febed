"""`OtherStack`: the stack that `--against` names, and how it is run beside the stack under test."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from hdsim.errors import InputError
from hdsim.secrets import concealed
from hdsim.stack.loading import agent_file
from hdsim.stack.source_digests import stack_digests
from hdsim_scenarios.base import refuse_flags
from hdsim_sim.episode import check_settings
from hdsim_sim.flags import parse_stack, parse_stack_args
from hdsim_sim.settings import EMBEDDED, EpisodeSettings
from hdsim_sim.user_stack import close_stack, second_stack

_NOT_BACKGROUND = {"vehicles": 0, "pedestrians": 0, "parked": 0, "traffic": "normal", "describe": []}


class OtherStack(NamedTuple):
    stack: str
    args: dict[str, Any]  # with references in place of secrets, as in `EpisodeSettings`

    def in_place_of(self, settings: EpisodeSettings) -> EpisodeSettings:
        """The same episode for this stack. It has a process of its own, since its modules may have the same names."""
        own = {"stack": self.stack, "stack_args": self.args, "stack_process": True}
        return settings.model_copy(update=own | {"monitor": None, "hand_over": False})

    @contextmanager
    def driving(self) -> Iterator[None]:
        """Episodes in this block leave the stack under test open."""
        try:
            with second_stack():
                yield
        except InputError as error:
            raise InputError(f"--against: {error}".replace("--stack-arg", "--against-arg")) from None

    def check(self, map_source: str, settings: EpisodeSettings) -> None:
        """Raise `InputError` if it cannot be started."""
        with self.driving():
            check_settings(self.in_place_of(settings).model_copy(update=_NOT_BACKGROUND | {"map": map_source}))
        close_stack()

    def notes(self, settings: EpisodeSettings) -> Iterator[str]:
        """On what a user may have meant it to share with the stack under test."""
        if unshared := [name for name in settings.stack_args if name not in self.args]:
            yield f"The other stack does not get the --stack-arg {', '.join(unshared)}. It takes --against-arg."
        if settings.monitor is not None:
            yield "The other stack runs without --monitor."

    def flags(self) -> dict[str, Any]:
        return {"against": self.stack, "against_arg": self.args}

    def digests(self) -> dict[str, str]:
        return stack_digests(self.stack, self.args)


def other_stack(against: Any, against_arg: Any, backend: str) -> OtherStack | None:
    """Parse `--against` and `--against-arg`."""
    args = parse_stack_args(against_arg or {}, "--against-arg")
    if against is None:
        refuse_flags({"against_arg": next(iter(args), None)}, "needs --against")
        return None
    if not (isinstance(name := parse_stack(against), str) and name.strip()):
        raise InputError(f"--against {against!r:.60}: should name a stack, as --stack does.")
    other = OtherStack(*concealed([name, args], "against"))  # so that a secret's variable is not that of --stack's
    if backend != EMBEDDED or agent_file(other.stack):
        raise InputError(
            f"--against '{other.stack}' needs the embedded engine, where an episode can be run again exactly. "
            "In CARLA, run a campaign with each stack, and use `hdsim compare`."
        )
    return other
