// One frame: the roads, the truth, the reference driver's ghost, and what one driver perceived.

const LIGHTS = ["green", "amber", "red"];
const OTHER_LEVEL = 3.5; // m
const TRAIL_SECONDS = 4;
const HAZARDS = 2;
const MISPLACED = 1.5; // m between a perceived box and the true one, from which it gets a caption

// Once the recording is over, only the parties are left of it, faded, where it ended.
function drawScene(painter, playback, t, { viewpoint, ghost, captions }) {
  const [step, isOver] = [playback.recordedAt(t), playback.isOverAt(t)];
  const level = playback.actorAt(playback.focus[0], step)?.z;
  const isElsewhere = (z) => Math.abs(z - level) > OTHER_LEVEL;
  drawRoads(painter, playback, isOver ? null : step, isElsewhere);
  painter.lines([playback.route], { stroke: "stack", width: Math.max(2, 0.9 * painter.scale), alpha: 0.13 });
  if (viewpoint && !isOver) drawSeemingLane(painter, viewpoint, step);
  const actors = (isOver ? playback.focus : Object.keys(playback.tracks))
    .map((id) => playback.actorAt(id, step))
    .filter((actor) => actor && painter.shows([actor.x, actor.y, actor.x, actor.y], 30));
  const named = actors.filter(({ track }) => track.role !== "bystander" || track.called);
  for (const actor of isOver ? [] : named) drawTrail(painter, playback, actor, t);
  for (const actor of actors.filter((actor) => !named.includes(actor))) drawActor(painter, actor, t, isElsewhere(actor.z) ? 0.3 : 1);
  if (ghost && boxAt(ghost.boxes, playback.stepAt(t))) painter.lines([ghost.path], { stroke: "ghost", width: 2.5, dash: [0.1, 6], cap: "round" });
  for (const actor of named) drawActor(painter, actor, t, isOver ? 0.35 : 1);
  for (const actor of isOver ? [] : named) {
    const { id, called, kind, name, style, role } = actor.track;
    const eyesOff = id === viewpoint?.driver && viewpoint.eyes_off[Math.floor(step + 1e-6)];
    painter.caption(actor, [called !== kind && called, name, eyesOff ? "eyes off the road" : style].filter(Boolean).join(" · "), role);
  }
  if (viewpoint && !isOver) drawPerceived(painter, playback, viewpoint, step);
  for (const [when, x, y] of playback.impacts) {
    if (t > when - 1e-6 && t < when + TRAIL_SECONDS) drawImpact(painter, painter.place(x, y), isOver ? 0.35 : 1);
  }
  if (ghost) drawGhost(painter, playback, ghost, t);
  if (captions) {
    painter.writeCaptions();
    drawRuler(painter);
  }
}

// Without a step, the lights' states are not known.
function drawRoads(painter, playback, step, isElsewhere) {
  const pieces = playback.roads.pieces.filter((piece) => painter.shows(piece.bounds));
  const [elsewhere, here] = [true, false].map((wanted) => pieces.filter((piece) => isElsewhere(piece.z) === wanted));
  const paint = clamp(0.13 * painter.scale, 0.4, 4);
  painter.lines(elsewhere.map((piece) => piece.surface), { fill: "asphalt", alpha: 0.4 });
  painter.lines(here.map((piece) => piece.surface), { stroke: "kerb", fill: "asphalt", width: 2 + 2 * paint });
  // Each is filled by itself: in one path, two that wind opposite ways would leave a hole.
  for (const piece of here) painter.lines([piece.surface], { fill: "asphalt", stroke: "asphalt" });
  painter.lines(here.flatMap((piece) => piece.solid), { stroke: "marking", width: paint });
  painter.lines(here.flatMap((piece) => piece.broken), { stroke: "marking", width: paint, dash: [2 * painter.scale, 4 * painter.scale] });
  for (const { ends, middle, z, kind, signal } of playback.roads.stop_lines) {
    if (!painter.shows([...middle, ...middle], 15) || isElsewhere(z)) continue;
    const isLit = kind === "light" && step !== null;
    const tone = isLit ? LIGHTS[playback.lights[signal][Math.floor(step + 1e-6)]] : "marking";
    if (isLit) painter.lines([ends], { stroke: tone, width: Math.max(4, 1.3 * painter.scale), alpha: 0.18 });
    painter.lines([ends], { stroke: tone, width: Math.max(2, 0.45 * painter.scale), dash: kind === "yield" ? [0.6 * painter.scale, 0.4 * painter.scale] : [] });
  }
}

function drawTrail(painter, playback, { track, x, y }, t) {
  const [from, to] = [t - TRAIL_SECONDS, t].map((time) => Math.max(Math.ceil(playback.stepAt(time)) - track.first, 0));
  painter.lines([[...track.boxes.slice(from, to), [x, y]]], { stroke: track.role, width: 2.5, alpha: 0.55, cap: "round" });
}

function drawActor(painter, actor, t, alpha) {
  const { role, kind } = actor.track;
  const isSpeck = painter.scale < 4;
  painter.body(actor, isSpeck ? { fill: role === "bystander" ? "soft" : role, alpha } : { fill: role, stroke: "outline", alpha });
  if (kind === "pedestrian" || actor.length * painter.scale < 16) return;
  const cab = Math.min(1, 4.6 / actor.length); // a long vehicle's windscreen is at its very front
  if (actor.width > 1.2 && kind !== "obstacle") {
    const front = 0.5 - (cab < 0.8 ? 0.08 : 0.26) * cab;
    painter.patch(actor, [front - 0.16 * cab, -0.39, front, 0.39], 0.14, { fill: "glass", alpha: 0.55 * alpha });
    if (cab > 0.8) painter.patch(actor, [-0.36, -0.36, -0.27, 0.36], 0.1, { fill: "glass", alpha: 0.4 * alpha });
  }
  const lamp = (along, side, tone) => {
    const [ahead, left, cos, sin] = [along * (actor.length / 2 - 0.1), (side * actor.width) / 2, Math.cos(actor.heading), Math.sin(actor.heading)];
    const spot = painter.place(actor.x + ahead * cos - left * sin, actor.y + ahead * sin + left * cos);
    painter.disc(spot, 0.5 * painter.scale, { fill: tone, alpha: 0.28 * alpha });
    painter.disc(spot, 0.2 * painter.scale, { fill: tone, alpha });
  };
  for (const side of [1, -1]) {
    if (actor.braking) lamp(-1, 0.55 * side, "red");
    if ((actor.indicator === side || actor.indicator === HAZARDS) && t % 0.7 < 0.45) [1, -1].forEach((end) => lamp(end, side, "amber"));
  }
}

// The reference driver, and the other party where its run has that one elsewhere than the recording does.
function drawGhost(painter, playback, ghost, t) {
  const step = playback.stepAt(t);
  const [box, other] = [boxAt(ghost.boxes, step), ghost.other && boxAt(ghost.other, step)];
  const hasLeft = ({ x, y }, id) => {
    const recorded = !playback.isOverAt(t) && playback.actorAt(id, step);
    return !recorded || Math.hypot(x - recorded.x, y - recorded.y) > 0.5;
  };
  if (!box) return;
  if (other && hasLeft(other, playback.focus[1])) {
    painter.body(other, { fill: "other", fillAlpha: 0.25, stroke: "other", width: 2 });
    painter.caption(other, `${playback.tracks[playback.focus[1]].name}, in the reference run`, "other", false);
  }
  painter.body(box, { fill: "ghost", fillAlpha: 0.25, stroke: "ghost", width: 2 });
  if (hasLeft(box, playback.focus[0])) painter.caption(box, "reference driver", "ghost", false);
}

function drawSeemingLane(painter, viewpoint, step) {
  const row = rowAt(viewpoint.lane, step);
  if (!row) return;
  const points = Array.from({ length: row.length / 2 }, (_, index) => row.slice(2 * index, 2 * index + 2));
  painter.lines([points], { stroke: "perceived", width: 2.6 * painter.scale, alpha: 0.13 });
  painter.lines([points], { stroke: "perceived", width: 1.5, alpha: 0.8, dash: [2, 5] });
}

function drawPerceived(painter, playback, viewpoint, step) {
  const row = Math.floor(step + 1e-6);
  const driver = playback.actorAt(viewpoint.driver, step);
  if (!driver) return;
  for (const [id, rows] of Object.entries(viewpoint.boxes)) {
    const [box, truth] = [boxAt(rows, step), playback.actorAt(id, step)];
    if (!box) continue;
    const { name, role } = playback.tracks[id];
    const alpha = role === "bystander" ? 0.5 : 1;
    const error = truth ? Math.hypot(box.x - truth.x, box.y - truth.y) : Infinity;
    painter.body(box, { fill: "perceived", fillAlpha: 0.2 * alpha * Math.min(error / box.length, 1), stroke: "perceived", width: 2 * alpha + 0.2, dash: [5, 3], alpha });
    if (!truth || error < 0.4) continue;
    painter.lines([[[truth.x, truth.y], [box.x, box.y]]], { stroke: "perceived", width: 1.5, alpha });
    for (const { x, y } of [truth, box]) painter.disc(painter.place(x, y), 2.5, { fill: "perceived", alpha });
    if (role !== "bystander" && error > MISPLACED) {
      painter.caption(box, `${name}, as ${driver.track.name} perceives it`, "perceived", false);
    }
  }
  for (const actor of viewpoint.unnoticed[row].map((id) => playback.actorAt(id, step)).filter(Boolean)) {
    const radius = Math.hypot(actor.length, actor.width) / 2 + 0.5;
    painter.disc(painter.place(actor.x, actor.y), radius * painter.scale, { stroke: "perceived", width: 2.5, dash: [0.1, 6], cap: "round" });
    painter.caption({ ...actor, heading: 0, length: 2 * radius, width: 2 * radius }, `unnoticed by ${driver.track.name}`, "perceived", false);
  }
  const sign = viewpoint.signs[row];
  if (sign?.mistake) {
    const spot = painter.place(sign.x, sign.y);
    painter.disc(spot, 11, { fill: "card", stroke: "perceived", width: 2, dash: [4, 3] });
    if (sign.seems) painter.disc(spot, 7, { fill: sign.seems });
    else painter.write("?", spot[0], spot[1] + 0.5, "perceived");
    const size = 22 / painter.scale;
    painter.caption({ ...sign, heading: 0, length: size, width: size }, sign.mistake, "perceived", false);
  }
  if (viewpoint.eyes_off[row] && painter.scale > 8) drawClosedEye(painter, painter.place(driver.x, driver.y));
}

function drawClosedEye(painter, [x, y]) {
  const { pen } = painter;
  painter.disc([x, y], 12, { fill: "perceived", stroke: "on-tone", width: 1.5 });
  painter.paint(() => {
    pen.moveTo(x - 8, y);
    pen.quadraticCurveTo(x, y - 9, x + 8, y);
    pen.quadraticCurveTo(x, y + 9, x - 8, y);
    pen.moveTo(x - 6, y + 6);
    pen.lineTo(x + 6, y - 6);
  }, { stroke: "on-tone", width: 1.6, cap: "round" });
}

function drawImpact(painter, [x, y], alpha) {
  const size = clamp(0.8 * painter.scale, 7, 16);
  painter.paint(() => {
    for (let corner = 0; corner < 16; corner += 1) {
      const [angle, radius] = [(corner * Math.PI) / 8, corner % 2 ? size / 2 : size];
      painter.pen.lineTo(x + radius * Math.cos(angle), y + radius * Math.sin(angle));
    }
    painter.pen.closePath();
  }, { fill: "amber", stroke: "red", width: 1.5, alpha });
}

// 1, 2 or 5 times a power of ten, and at most `most`.
function roundDown(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [5, 2, 1].find((factor) => factor * power <= most * 1.0001);
}

function drawRuler(painter) {
  const metres = roundDown(110 / painter.scale);
  const [left, right, y] = [14, 14 + metres * painter.scale, painter.height - 12];
  painter.paint(() => [[left, y - 5], [left, y], [right, y], [right, y - 5]].forEach((point) => painter.pen.lineTo(...point)), { stroke: "soft", width: 1.5 });
  painter.write(`${metres} m`, (left + right) / 2, y - 9, "soft");
}
