// A clip in time: where everything is at any moment, and where the camera looks.

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const mix = (from, to, share) => from + (to - from) * share;

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function bounds(points) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of points) box.splice(0, 4, Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y));
  return box;
}

// Between two rows of numbers. `turning` is the column that holds an angle.
function rowAt(rows, step, turning = -1) {
  const low = Math.floor(step + 1e-6);
  const [from, to] = [rows[low], rows[low + 1]];
  if (!from || !to) return from ?? null;
  return from.map((value, column) => {
    const change = to[column] - value;
    return value + (step - low) * (column === turning ? Math.atan2(Math.sin(change), Math.cos(change)) : change);
  });
}

function boxAt(rows, step) {
  const row = rowAt(rows, step, 2);
  return row && { x: row[0], y: row[1], heading: row[2], length: row[3], width: row[4], speed: row[5] };
}

class Playback {
  static NARROWEST = 26; // m across the shorter side of the picture
  static WIDEST = 70;
  static HANDOVER = 1.5; // s after the impact in which the camera goes over to the reference driver

  constructor(clip, roads) {
    Object.assign(this, clip, { roads, start: clip.times[0], end: clip.times.at(-1) });
    for (const piece of roads.pieces) piece.bounds ??= bounds(piece.surface);
  }

  stepAt(t) {
    return this.end > this.start ? ((t - this.start) / (this.end - this.start)) * (this.times.length - 1) : 0;
  }

  // The step of the recording that stands for a time. The reference driver may go on after its last.
  recordedAt(t) {
    return Math.min(this.stepAt(t), this.recorded - 1);
  }

  isOverAt(t) {
    return this.stepAt(t) > this.recorded - 1 + 1e-3;
  }

  // An actor's true state, or null while it is absent.
  actorAt(id, step) {
    const track = this.tracks[id];
    const box = track && boxAt(track.boxes, step - track.first);
    if (!box) return null;
    const row = Math.floor(step - track.first + 1e-6);
    return { ...box, track, z: track.z[row], indicator: track.indicator[row], braking: track.braking[row] };
  }

  // Follows those in focus and, after their crash, the reference driver. Without any, shows everybody.
  camera(t, width, height, ghost) {
    const step = this.stepAt(t);
    const spots = this.focus.map((id) => {
      const { boxes, first } = this.tracks[id];
      return rowAt(boxes, clamp(step - first, 0, boxes.length - 1));
    });
    if (spots.length === 0) return this.overall(width, height);
    const [view, box] = [this.around(spots, width, height), ghost && rowAt(ghost.boxes, step)];
    if (!box) return view;
    const onward = this.around([box, (ghost.other && rowAt(ghost.other, step)) ?? spots.at(-1)], width, height);
    const since = clamp((t - this.key_time) / Playback.HANDOVER, 0, 1);
    const share = since * since * (3 - 2 * since);
    return { x: mix(view.x, onward.x, share), y: mix(view.y, onward.y, share), scale: mix(view.scale, onward.scale, share) };
  }

  overall(width, height) {
    this.extent ??= bounds([...Object.values(this.tracks).flatMap((track) => track.boxes), ...this.roads.pieces.map((piece) => piece.surface[0])]);
    const [left, bottom, right, top] = this.extent[0] < Infinity ? this.extent : [0, 0, 0, 0];
    const scale = Math.min(width / (right - left + 30), height / (top - bottom + 30));
    return { x: (left + right) / 2, y: (bottom + top) / 2, scale };
  }

  // Keeps one or two in the picture, or the first if they are far apart.
  around(spots, width, height) {
    const [[x, y], [otherX, otherY] = [x, y]] = spots;
    const shorter = Math.min(width, height);
    const apart = Math.hypot(((otherX - x) * shorter) / width, ((otherY - y) * shorter) / height);
    const needed = spots.length > 1 ? Math.hypot(Playback.NARROWEST, 1.6 * apart + 8) : Playback.WIDEST;
    const across = Math.min(needed, Playback.WIDEST);
    const share = (0.5 * across) / needed;
    return { x: mix(x, otherX, share), y: mix(y, otherY, share), scale: shorter / across };
  }
}
