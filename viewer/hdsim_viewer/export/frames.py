"""Draws a GIF's frames: the true scene, what a driver perceived, and a reference driver in the stack's place."""

import cmath
import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Polygon
from matplotlib.text import Text
from matplotlib.transforms import Affine2D, Bbox, IdentityTransform
from numpy.typing import ArrayLike, NDArray

from hdsim.jit import Floats
from hdsim.roads.tables import LIGHT_NAMES
from hdsim_viewer.page.clip import Clip
from hdsim_viewer.page.gallery import severity_words
from hdsim_viewer.page.map_shapes import OTHER_LEVEL, RoadShapes
from hdsim_viewer.page.moments import GRADES, Moment
from hdsim_viewer.page.tracks import HAZARDS, Track, corners
from hdsim_viewer.page.viewpoint import Viewpoint

WIDTH, VIEW_HEIGHT, HEADER, LINE = 840, 400, 46, 21  # pixels
WRAP, MAX_LINES = 100, 4  # characters in a line of the caption, and its lines
MAX_REMARKS = 3
MISPLACED = 1.5  # m between a perceived box and the true one, from which it gets a label

Label = tuple[Floats, str, str, bool]  # the box that it is beside, its text, its key in TONES, and whether it is filled

TONES = {
    "banner": "#090d13", "ground": "#11171f", "asphalt": "#29323f", "marking": "#8390a2", "ink": "#e6ebf2",
    "soft": "#9aa6b6", "stack": "#5ea1ff", "other": "#ff9147", "second": "#e3c44f", "bystander": "#6d7a8c",
    "perceived": "#e879f9", "ghost": "#3fdcae", "green": "#1fae62", "amber": "#ffb400", "red": "#ec2b2b",
    "at_fault": "#ff6f76", "avoidable": "#f0b03e", "mitigable": "#e3c44f", "unavoidable": "#93a0b2",
}  # fmt: skip


@dataclass(frozen=True)
class Framing:
    start: float
    end: float
    centre: complex  # x + iy on the map
    turn: complex  # the direction on the map of the picture's x axis
    metres: float  # across the picture
    free_corner: tuple[int, int]  # the corner farthest from the action: 0 for left and for bottom, 1 for right and top


def palette_colours() -> NDArray[np.uint8]:
    """The GIF's palette: each colour, alone and blended. With one palette, frames store only what changes."""
    tones = np.array([to_rgb(colour) for colour in TONES.values()])
    shares = np.array([0.12, 0.25, 0.5, 0.75])[:, None, None]
    blends = [(shares * tones + (1 - shares) * to_rgb(TONES[under]))[:, 3:] for under in ("ground", "asphalt")]
    mixed = np.concatenate([each.reshape(-1, 3) for each in blends])
    # Pillow matches colours only roughly, and would take a blend for a tone that is near it.
    distinct = mixed[np.abs(mixed[:, None] - tones).max(axis=2).min(axis=1) > 0.035]
    return np.rint(255 * np.concatenate([tones, distinct])).astype(np.uint8)


class Frames:
    """The frames of one shot. The roads and the captions are drawn once, and each frame over a copy of them."""

    def __init__(self, clip: Clip, roads: RoadShapes, moment: Moment | None, map_name: str, framing: Framing) -> None:
        self._clip, self._roads = clip, roads
        self._view = clip.viewpoints[0] if clip.viewpoints else None
        self._truth = {actor: track.padded(clip.recorded) for actor, track in clip.tracks.items()}
        said = moment and (moment.cause.get("text") or moment.evidence.get("text"))
        caption = [(line, "ink") for line in textwrap.wrap(said or "", WRAP, max_lines=MAX_LINES)]
        if moment and moment.is_collision:
            caption.append((severity_words(moment).capitalize(), "soft"))
        if clip.ghost:
            caption.append((textwrap.shorten(f"The reference driver {clip.ghost.outcome}.", WRAP), "ghost"))
        foot = LINE * len(caption) + 22 * bool(caption)
        self._viewport = Bbox.from_bounds(0, foot, WIDTH, VIEW_HEIGHT)
        self._figure = Figure((WIDTH / 72, (foot + VIEW_HEIGHT + HEADER + 0.01) / 72), 72, facecolor=TONES["banner"])
        self._canvas = FigureCanvasAgg(self._figure)
        self._canvas.draw()  # type: ignore[no-untyped-call]
        self._scale = WIDTH / framing.metres
        self._world = Affine2D().translate(-framing.centre.real, -framing.centre.imag)
        self._world.rotate(-cmath.phase(framing.turn)).scale(self._scale).translate(WIDTH / 2, foot + VIEW_HEIGHT / 2)
        self._corner = framing.free_corner
        self._level = float(clip.tracks[clip.focus[0]].z[-1]) if clip.focus else math.nan
        self._taken: list[Bbox] = []
        self._sides: dict[str, int] = {}  # where each label was in the last frame, so that it stays there if it can
        self._draw_roads()
        self._draw_words(moment, map_name, caption)
        self._backdrop = np.array(self._canvas.buffer_rgba())  # type: ignore[no-untyped-call]

    def draw(self, t: float) -> NDArray[np.uint8]:
        """The picture at time `t`: (height, width, 3)."""
        clip, pixels = self._clip, np.asarray(self._canvas.buffer_rgba())  # type: ignore[no-untyped-call]
        pixels[...] = self._backdrop
        step = float(np.interp(t, clip.times, range(len(clip.times)))) + 1e-6
        is_over = step > clip.recorded - 1 + 1e-3
        boxes, labels = self._draw_ending() if is_over else self._draw_recorded(step, t)
        labels += self._draw_ghost(step, boxes)
        self._taken = [Bbox(np.sort(self._world.transform(corners(box)), axis=0)[[0, -1]]) for box, *_ in labels]
        if not is_over:
            self._draw_remarks(int(step))
        for body, (_, text, tone, solid) in zip(self._taken[: len(labels)], labels, strict=True):
            self._label(body, text, tone, solid)
        clock = t if clip.key_time is None else round(t - clip.key_time, 1) + 0.0
        y = self._viewport.y0 + 16 if self._corner[1] else self._viewport.y1 - 16
        self._text(WIDTH - 14, y, f"{clock:.1f} s".replace("-", "−"), "soft", 14, ha="right")
        return pixels[..., :3].copy()

    def _draw_recorded(self, step: float, t: float) -> tuple[dict[int, Floats], list[Label]]:
        """Returns the box of everybody who is there, and the labels to write."""
        clip = self._clip
        for line in self._roads.stop_lines:
            if line.kind == "light" and not self._is_elsewhere(line.z):
                self._line(line.ends, LIGHT_NAMES[clip.lights[line.signal][int(step)]], 0.5 * self._scale)
        if self._view and (lane := _row_at(self._view.lane, step)) is not None:
            self._line(lane.reshape(-1, 2), "perceived", 2.4 * self._scale, alpha=0.12)
        boxes = {actor: box for actor, rows in self._truth.items() if (box := _box_at(rows, step)) is not None}
        labels: list[Label] = []
        for actor in sorted(boxes, key=lambda actor: clip.tracks[actor].role != "bystander"):
            track = clip.tracks[actor]
            self._draw_actor(track, boxes[actor], int(step) - track.first, t)
            if track.role != "bystander" or track.called:
                labels.append((boxes[actor], track.caption, track.role, True))
        if self._view:
            labels += self._draw_perceived(self._view, step, boxes)
        for when, x, y in clip.impacts:
            if t > when - 1e-6:
                self._line([(x, y)], "amber", 0, marker=(8, 1, 0), markersize=24, markeredgecolor=TONES["red"])
        return boxes, labels

    def _draw_ending(self) -> tuple[dict[int, Floats], list[Label]]:
        """After the recording's end, draw only the parties to the moment, faded, where they last were."""
        tracks = [self._clip.tracks[actor] for actor in self._clip.focus]
        for track in tracks:
            self._body(track.boxes[-1], track.role, alpha=0.25, linewidth=0)
        return {}, [(track.boxes[-1], "where the recording ended", track.role, False) for track in tracks[:1]]

    def _is_elsewhere(self, z: float) -> bool:
        return abs(z - self._level) > OTHER_LEVEL

    def _draw_roads(self) -> None:
        (left, bottom), (right, top) = self._viewport.get_points()
        ground = Polygon([(left, bottom), (right, bottom), (right, top), (left, top)], color=TONES["ground"])
        self._figure.draw_artist(ground)
        pieces = [piece for piece in self._roads.pieces if not self._is_elsewhere(piece.z)]
        others = [piece.surface for piece in self._roads.pieces if self._is_elsewhere(piece.z)]
        paint: dict[str, Any] = {"colors": TONES["marking"], "linewidths": max(0.12 * self._scale, 0.4)}
        self._put(PolyCollection(others, color=TONES["asphalt"], alpha=0.4, linewidths=0))
        self._put(PolyCollection([piece.surface for piece in pieces], color=TONES["asphalt"]))
        self._put(LineCollection([line for piece in pieces for line in piece.solid], **paint))
        broken = [line for piece in pieces for line in piece.broken]
        self._put(LineCollection(broken, linestyles=[(0, (16, 32))], **paint))
        for line in self._roads.stop_lines:
            if line.kind != "light" and not self._is_elsewhere(line.z):
                self._line(line.ends, "marking", 0.45 * self._scale, linestyle=":" if line.kind == "yield" else "-")

    def _draw_words(self, moment: Moment | None, map_name: str, caption: list[tuple[str, str]]) -> None:
        y = self._viewport.y1 + HEADER / 2
        left = self._text(16, y, moment.title if moment else map_name, "ink", 19, weight="bold").x1
        if moment and moment.grade:
            left = self._pill(left + 20, y, GRADES[moment.grade], moment.grade, True, ha="left").x1
        key, right = [("━ what was true", "ink")], WIDTH - 14.0
        if self._view:
            key.append((f"┅ what {self._clip.tracks[self._view.driver].name} perceived", "perceived"))
        if self._clip.ghost:
            key.append(("□ reference driver", "ghost"))
        for text, tone in reversed(key):
            if right - 7.0 * len(text) > left + 16:
                right = self._text(right, y, text, tone, 12.5, ha="right").x0 - 16
        for number, (line, tone) in enumerate(caption):
            self._text(16, self._viewport.y0 - 21 - LINE * number, line, tone, 15)

    def _draw_actor(self, track: Track, box: Floats, row: int, t: float) -> None:
        if not self._viewport.padded(100).contains(*self._world.transform(box[:2])):
            return
        if track.role != "bystander":
            self._line([*track.boxes[max(row - 40, 0) : row + 1, :2], box[:2]], track.role, 2, alpha=0.5)
        alpha = 0.3 if self._is_elsewhere(track.z[row]) else 1.0
        self._body(box, track.role, alpha=alpha, linewidth=2)
        front_left, rear_left, rear_right, front_right = outline = corners(box)
        if box[3] * self._scale < 16:
            return
        if box[4] > 1.2 and track.kind != "obstacle":
            back = min(1.5, 0.33 * box[3]) if box[3] < 5.6 else 0.5
            centre = (front_left + front_right) / 2 + (rear_left - front_left) * back / box[3]
            self._body(np.array([*centre, box[2], 0.6, 0.8 * box[4]]), "banner", alpha=0.55 * alpha, linewidth=0)
        lamps = {"marker": "o", "markersize": 0.5 * self._scale, "markeredgewidth": 0, "alpha": alpha}
        if track.braking[row]:
            self._line([0.8 * rear_left + 0.2 * rear_right, 0.2 * rear_left + 0.8 * rear_right], "red", 0, **lamps)
        if track.indicator[row] and t % 0.7 < 0.45:
            self._line({1: outline[:2], -1: outline[2:], HAZARDS: outline}[track.indicator[row]], "amber", 0, **lamps)

    def _draw_ghost(self, step: float, boxes: dict[int, Floats]) -> Iterator[Label]:
        """Draw the reference driver, and the other party where that run has it elsewhere than the recording does."""
        ghost, focus = self._clip.ghost, self._clip.focus
        if ghost is None or _box_at(ghost.boxes, step) is None:
            return
        other = f"{self._clip.tracks[focus[-1]].name}, in the reference run"
        for rows, actor, tone, text in (
            (ghost.other, focus[-1], "other", other),
            (ghost.boxes, focus[0], "ghost", "reference driver"),
        ):
            if rows is not None and (box := _box_at(rows, step)) is not None:
                has_left = actor not in boxes or math.dist(box[:2], boxes[actor][:2]) > 0.5
                if has_left or tone == "ghost":
                    self._body(box, tone, alpha=0.25, linewidth=0)
                    self._body(box, tone, fill=False, linewidth=2)
                if has_left:
                    yield box, text, tone, False

    def _draw_perceived(self, view: Viewpoint, step: float, boxes: dict[int, Floats]) -> Iterator[Label]:
        driver = self._clip.tracks[view.driver].name
        for actor, rows in view.boxes.items():
            box, track = _box_at(rows, step), self._clip.tracks[actor]
            if box is not None and actor in boxes:
                alpha = 0.5 if track.role == "bystander" else 1.0
                error = math.dist(box[:2], boxes[actor][:2])
                self._body(box, "perceived", alpha=0.25 * alpha * min(error / box[3], 1.0), linewidth=0)
                self._body(box, "perceived", fill=False, linewidth=2, linestyle=(0, (2.5, 1.5)), alpha=alpha)
                self._line([boxes[actor][:2], box[:2]], "perceived", 1.5, marker="o", markersize=4, alpha=alpha)
                if track.role != "bystander" and error > MISPLACED:
                    yield box, f"where {driver} thinks {track.name} is", "perceived", False
        for actor in set(view.unnoticed[int(step)]) & set(boxes):
            x, y, _, length, width, _ = boxes[actor]
            radius = math.hypot(length, width) / 2 + 0.5
            self._put(Circle((x, y), radius, fill=False, color=TONES["perceived"], linewidth=2, linestyle=":"))
            if self._clip.tracks[actor].role != "bystander":
                yield np.array([x, y, 0, 1.6 * radius, 1.6 * radius]), f"unnoticed by {driver}", "perceived", False
        if (sign := view.signs[int(step)]) and sign.mistake:
            ring = {"marker": "o", "markersize": 17, "markeredgewidth": 2.5, "markeredgecolor": TONES["perceived"]}
            self._line([(sign.x, sign.y)], sign.seems or "banner", 0, **ring)
            yield np.array([sign.x, sign.y, 0, 2, 2]), sign.mistake, "perceived", False

    def _draw_remarks(self, step: int) -> None:
        if self._view and (remarks := self._view.remarks[step]):
            name = self._clip.tracks[self._view.driver].name
            panel = {"boxstyle": "round,pad=0.55", "facecolor": TONES["banner"], "edgecolor": TONES["perceived"]}
            text = "\n".join([f"What {name} gets wrong", *(f"• {remark}" for remark in remarks[:MAX_REMARKS])])
            right, top = self._corner
            x, y = WIDTH - 20 if right else 20, self._viewport.y1 - 19 if top else self._viewport.y0 + 19
            look = {"ha": "right" if right else "left", "va": "top" if top else "bottom", "multialignment": "left"}
            self._taken.append(self._text(x, y, text, "ink", 13, bbox=panel, linespacing=1.45, **look).padded(8))

    def _label(self, body: Bbox, text: str, tone: str, solid: bool) -> None:
        """Draws a label beside a body, clear of the other bodies and of the labels so far."""
        x, y = body.get_points().mean(axis=0)
        if not self._viewport.contains(x, y):
            return
        half = np.array([3.9 * len(text) + 8, 12])
        low, high = self._viewport.p0 + half + 2, self._viewport.p1 - half - 2
        spots = [
            np.clip(np.multiply(side, np.divide(body.size, 2) + half + gap) + np.array([x, y]), low, high)
            for gap in (8, 36, 64)
            for side in ((0, 1), (0, -1), (1, 0), (-1, 0))
        ]
        order = (self._sides.get(text, 0), *range(len(spots)))
        boxes = [Bbox([spot - half, spot + half]) for spot in spots]
        self._sides[text] = next((side for side in order if not boxes[side].count_overlaps(self._taken)), order[0])
        spot = spots[self._sides[text]]
        leader = np.column_stack([np.clip(spot, body.p0, body.p1), spot])
        self._figure.draw_artist(Line2D(*leader, color=TONES[tone], linewidth=1))
        self._pill(spot[0], spot[1], text, tone, solid, ha="center")
        self._taken.append(boxes[self._sides[text]])

    def _pill(self, x: float, y: float, text: str, tone: str, solid: bool, ha: str) -> Bbox:
        fill, ink = (tone, "banner") if solid else ("banner", tone)
        shape = {"boxstyle": "round,pad=0.38,rounding_size=0.8", "facecolor": TONES[fill], "edgecolor": TONES[tone]}
        return self._text(x, y, text, ink, 12, weight="bold", ha=ha, bbox=shape)

    def _text(self, x: float, y: float, text: str, tone: str, size: float, **look: Any) -> Bbox:
        look.setdefault("va", "center_baseline")
        artist = Text(x, y, text, color=TONES[tone], size=size, parse_math=False, **look)
        artist.set(figure=self._figure, transform=IdentityTransform())
        self._figure.draw_artist(artist)
        return artist.get_window_extent()

    def _body(self, box: Floats, tone: str, **look: Any) -> None:
        self._put(Polygon(corners(box), color=TONES[tone], joinstyle="round", **look))

    def _line(self, points: ArrayLike, tone: str, width: float, **look: Any) -> None:
        self._put(Line2D(*np.transpose(points), color=TONES[tone], linewidth=width, solid_capstyle="butt", **look))

    def _put(self, artist: Artist) -> None:
        artist.set(figure=self._figure, transform=self._world, clip_box=self._viewport)
        self._figure.draw_artist(artist)


def _row_at(rows: Floats, step: float) -> Floats | None:
    before, after = rows[int(step)], rows[min(int(step) + 1, len(rows) - 1)]
    return None if np.isnan(before[0]) else before + np.nan_to_num(after - before) * (step % 1)


def _box_at(rows: Floats, step: float) -> Floats | None:
    pair = rows[int(step) : int(step) + 2].copy()
    if not np.isnan(pair[-1, 2]):
        pair[:, 2] = np.unwrap(pair[:, 2])
    return _row_at(pair, step % 1)
