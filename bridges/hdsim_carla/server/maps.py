"""The maps that the server's clients can load. Clients name a map, and never give a path."""

from pathlib import Path

from hdsim.errors import InputError, suggest
from hdsim.roads.builtin import BUILTIN_NAMES, is_builtin
from hdsim.roads.load import load_map, map_from_text
from hdsim.roads.road_map import RoadMap
from hdsim.routes.select import map_of, maps_in
from hdsim_carla.server.wire import Refusal

SENT_MAP = "OpenDriveMap"  # what a client loads after it has sent OpenDRIVE


class Maps:
    """The built-in maps, and the file or the folder of files that `source` names."""

    def __init__(self, source: str, signals: str) -> None:
        self._signals = signals
        self._sent: RoadMap | None = None
        path = Path(source).expanduser()
        own = maps_in(path) if not is_builtin(source) and path.is_dir() else [source]
        self.first = load_map(own[0], signals)
        self._sources = list(dict.fromkeys([*own, *BUILTIN_NAMES]))

    @property
    def names(self) -> list[str]:
        return [Path(source).stem for source in self._sources]

    def receive(self, opendrive: str) -> None:
        try:
            self._sent = map_from_text(opendrive, SENT_MAP, self._signals)
        except InputError as error:
            raise Refusal(f"opendrive could not be correctly parsed: {error}") from None

    def load(self, name: str) -> RoadMap:
        if name.rpartition("/")[2] == SENT_MAP and self._sent:
            return self._sent
        if source := map_of(name, self._sources):
            return load_map(source, self._signals)
        raise Refusal(f"Map '{name}' not found. {suggest(name, self.names)}")
