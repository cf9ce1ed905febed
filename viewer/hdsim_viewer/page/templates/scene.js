// One frame: the roads, the truth, the reference driver's ghost, and what one driver perceived.

const LIGHTS = ["green", "amber", "red"];
const OTHER_LEVEL = 3.5; // m
const TRAIL_SECONDS = 4;
const HAZARDS = 2;
const MISPLACED = 1.5; // m between a perceived box and the true one, from which it gets a caption

// Once the recording is over, only the parties are left of it, faded, where it ended.
function drawScene(brush, reel, t, { viewpoint, ghost, captions }) {
  const [step, isOver] = [reel.recordedAt(t), reel.isOverAt(t)];
  const level = reel.actorAt(reel.focus[0], step)?.z;
  const isElsewhere = (z) => Math.abs(z - level) > OTHER_LEVEL;
  drawRoads(brush, reel, isOver ? null : step, isElsewhere);
  brush.lines([reel.route], { stroke: "stack", width: Math.max(2, 0.9 * brush.scale), alpha: 0.13 });
  if (viewpoint && !isOver) drawSeemingLane(brush, viewpoint, step);
  const actors = (isOver ? reel.focus : Object.keys(reel.tracks))
    .map((id) => reel.actorAt(id, step))
    .filter((actor) => actor && brush.shows([actor.x, actor.y, actor.x, actor.y], 30));
  const named = actors.filter(({ track }) => track.role !== "bystander" || track.called);
  for (const actor of isOver ? [] : named) drawTrail(brush, reel, actor, t);
  for (const actor of actors.filter((actor) => !named.includes(actor))) drawActor(brush, actor, t, isElsewhere(actor.z) ? 0.3 : 1);
  if (ghost && boxAt(ghost.boxes, reel.stepAt(t))) brush.lines([ghost.path], { stroke: "ghost", width: 2.5, dash: [0.1, 6], cap: "round" });
  for (const actor of named) drawActor(brush, actor, t, isOver ? 0.35 : 1);
  for (const actor of isOver ? [] : named) {
    const { id, called, kind, name, style, role } = actor.track;
    const eyesOff = id === viewpoint?.driver && viewpoint.eyes_off[Math.floor(step + 1e-6)];
    brush.caption(actor, [called !== kind && called, name, eyesOff ? "eyes off the road" : style].filter(Boolean).join(" · "), role);
  }
  if (viewpoint && !isOver) drawPerceived(brush, reel, viewpoint, step);
  for (const [when, x, y] of reel.impacts) {
    if (t > when - 1e-6 && t < when + TRAIL_SECONDS) drawImpact(brush, brush.place(x, y), isOver ? 0.35 : 1);
  }
  if (ghost) drawGhost(brush, reel, ghost, t);
  if (captions) {
    brush.writeCaptions();
    drawRuler(brush);
  }
}

// Without a step, the lights' states are not known.
function drawRoads(brush, reel, step, isElsewhere) {
  const pieces = reel.roads.pieces.filter((piece) => brush.shows(piece.bounds));
  const [elsewhere, here] = [true, false].map((wanted) => pieces.filter((piece) => isElsewhere(piece.z) === wanted));
  const paint = clamp(0.13 * brush.scale, 0.4, 4);
  brush.lines(elsewhere.map((piece) => piece.surface), { fill: "asphalt", alpha: 0.4 });
  brush.lines(here.map((piece) => piece.surface), { stroke: "kerb", fill: "asphalt", width: 2 + 2 * paint });
  // Each is filled by itself: in one path, two that wind opposite ways would leave a hole.
  for (const piece of here) brush.lines([piece.surface], { fill: "asphalt", stroke: "asphalt" });
  brush.lines(here.flatMap((piece) => piece.solid), { stroke: "marking", width: paint });
  brush.lines(here.flatMap((piece) => piece.broken), { stroke: "marking", width: paint, dash: [2 * brush.scale, 4 * brush.scale] });
  for (const { ends, middle, z, kind, signal } of reel.roads.stop_lines) {
    if (!brush.shows([...middle, ...middle], 15) || isElsewhere(z)) continue;
    const isLit = kind === "light" && step !== null;
    const tone = isLit ? LIGHTS[reel.lights[signal][Math.floor(step + 1e-6)]] : "marking";
    if (isLit) brush.lines([ends], { stroke: tone, width: Math.max(4, 1.3 * brush.scale), alpha: 0.18 });
    brush.lines([ends], { stroke: tone, width: Math.max(2, 0.45 * brush.scale), dash: kind === "yield" ? [0.6 * brush.scale, 0.4 * brush.scale] : [] });
  }
}

function drawTrail(brush, reel, { track, x, y }, t) {
  const [from, to] = [t - TRAIL_SECONDS, t].map((time) => Math.max(Math.ceil(reel.stepAt(time)) - track.first, 0));
  brush.lines([[...track.boxes.slice(from, to), [x, y]]], { stroke: track.role, width: 2.5, alpha: 0.55, cap: "round" });
}

function drawActor(brush, actor, t, alpha) {
  const { role, kind } = actor.track;
  const isSpeck = brush.scale < 4;
  brush.body(actor, isSpeck ? { fill: role === "bystander" ? "soft" : role, alpha } : { fill: role, stroke: "outline", alpha });
  if (kind === "pedestrian" || actor.length * brush.scale < 16) return;
  const cab = Math.min(1, 4.6 / actor.length); // a long vehicle's windscreen is at its very front
  if (actor.width > 1.2 && kind !== "obstacle") {
    const front = 0.5 - (cab < 0.8 ? 0.08 : 0.26) * cab;
    brush.patch(actor, [front - 0.16 * cab, -0.39, front, 0.39], 0.14, { fill: "glass", alpha: 0.55 * alpha });
    if (cab > 0.8) brush.patch(actor, [-0.36, -0.36, -0.27, 0.36], 0.1, { fill: "glass", alpha: 0.4 * alpha });
  }
  const lamp = (along, side, tone) => {
    const [ahead, left, cos, sin] = [along * (actor.length / 2 - 0.1), (side * actor.width) / 2, Math.cos(actor.heading), Math.sin(actor.heading)];
    const spot = brush.place(actor.x + ahead * cos - left * sin, actor.y + ahead * sin + left * cos);
    brush.disc(spot, 0.5 * brush.scale, { fill: tone, alpha: 0.28 * alpha });
    brush.disc(spot, 0.2 * brush.scale, { fill: tone, alpha });
  };
  for (const side of [1, -1]) {
    if (actor.braking) lamp(-1, 0.55 * side, "red");
    if ((actor.indicator === side || actor.indicator === HAZARDS) && t % 0.7 < 0.45) [1, -1].forEach((end) => lamp(end, side, "amber"));
  }
}

// The reference driver, and the other party where its run has that one elsewhere than the recording does.
function drawGhost(brush, reel, ghost, t) {
  const step = reel.stepAt(t);
  const [box, other] = [boxAt(ghost.boxes, step), ghost.other && boxAt(ghost.other, step)];
  const hasLeft = ({ x, y }, id) => {
    const recorded = !reel.isOverAt(t) && reel.actorAt(id, step);
    return !recorded || Math.hypot(x - recorded.x, y - recorded.y) > 0.5;
  };
  if (!box) return;
  if (other && hasLeft(other, reel.focus[1])) {
    brush.body(other, { fill: "other", fillAlpha: 0.25, stroke: "other", width: 2 });
    brush.caption(other, `${reel.tracks[reel.focus[1]].name}, in the reference run`, "other", false);
  }
  brush.body(box, { fill: "ghost", fillAlpha: 0.25, stroke: "ghost", width: 2 });
  if (hasLeft(box, reel.focus[0])) brush.caption(box, "reference driver", "ghost", false);
}

function drawSeemingLane(brush, viewpoint, step) {
  const row = rowAt(viewpoint.lane, step);
  if (!row) return;
  const points = Array.from({ length: row.length / 2 }, (_, index) => row.slice(2 * index, 2 * index + 2));
  brush.lines([points], { stroke: "perceived", width: 2.6 * brush.scale, alpha: 0.13 });
  brush.lines([points], { stroke: "perceived", width: 1.5, alpha: 0.8, dash: [2, 5] });
}

function drawPerceived(brush, reel, viewpoint, step) {
  const row = Math.floor(step + 1e-6);
  const driver = reel.actorAt(viewpoint.driver, step);
  if (!driver) return;
  for (const [id, rows] of Object.entries(viewpoint.boxes)) {
    const [box, truth] = [boxAt(rows, step), reel.actorAt(id, step)];
    if (!box) continue;
    const { name, role } = reel.tracks[id];
    const alpha = role === "bystander" ? 0.5 : 1;
    const error = truth ? Math.hypot(box.x - truth.x, box.y - truth.y) : Infinity;
    brush.body(box, { fill: "perceived", fillAlpha: 0.2 * alpha * Math.min(error / box.length, 1), stroke: "perceived", width: 2 * alpha + 0.2, dash: [5, 3], alpha });
    if (!truth || error < 0.4) continue;
    brush.lines([[[truth.x, truth.y], [box.x, box.y]]], { stroke: "perceived", width: 1.5, alpha });
    for (const { x, y } of [truth, box]) brush.disc(brush.place(x, y), 2.5, { fill: "perceived", alpha });
    if (role !== "bystander" && error > MISPLACED) {
      brush.caption(box, `${name}, as ${driver.track.name} perceives it`, "perceived", false);
    }
  }
  for (const actor of viewpoint.unnoticed[row].map((id) => reel.actorAt(id, step)).filter(Boolean)) {
    const radius = Math.hypot(actor.length, actor.width) / 2 + 0.5;
    brush.disc(brush.place(actor.x, actor.y), radius * brush.scale, { stroke: "perceived", width: 2.5, dash: [0.1, 6], cap: "round" });
    brush.caption({ ...actor, heading: 0, length: 2 * radius, width: 2 * radius }, `unnoticed by ${driver.track.name}`, "perceived", false);
  }
  const sign = viewpoint.signs[row];
  if (sign?.mistake) {
    const spot = brush.place(sign.x, sign.y);
    brush.disc(spot, 11, { fill: "card", stroke: "perceived", width: 2, dash: [4, 3] });
    if (sign.seems) brush.disc(spot, 7, { fill: sign.seems });
    else brush.write("?", spot[0], spot[1] + 0.5, "perceived");
    const size = 22 / brush.scale;
    brush.caption({ ...sign, heading: 0, length: size, width: size }, sign.mistake, "perceived", false);
  }
  if (viewpoint.eyes_off[row] && brush.scale > 8) drawClosedEye(brush, brush.place(driver.x, driver.y));
}

function drawClosedEye(brush, [x, y]) {
  const { pen } = brush;
  brush.disc([x, y], 12, { fill: "perceived", stroke: "on-tone", width: 1.5 });
  brush.paint(() => {
    pen.moveTo(x - 8, y);
    pen.quadraticCurveTo(x, y - 9, x + 8, y);
    pen.quadraticCurveTo(x, y + 9, x - 8, y);
    pen.moveTo(x - 6, y + 6);
    pen.lineTo(x + 6, y - 6);
  }, { stroke: "on-tone", width: 1.6, cap: "round" });
}

function drawImpact(brush, [x, y], alpha) {
  const size = clamp(0.8 * brush.scale, 7, 16);
  brush.paint(() => {
    for (let corner = 0; corner < 16; corner += 1) {
      const [angle, radius] = [(corner * Math.PI) / 8, corner % 2 ? size / 2 : size];
      brush.pen.lineTo(x + radius * Math.cos(angle), y + radius * Math.sin(angle));
    }
    brush.pen.closePath();
  }, { fill: "amber", stroke: "red", width: 1.5, alpha });
}

// 1, 2 or 5 times a power of ten, and at most `most`.
function roundDown(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [5, 2, 1].find((factor) => factor * power <= most * 1.0001);
}

function drawRuler(brush) {
  const metres = roundDown(110 / brush.scale);
  const [left, right, y] = [14, 14 + metres * brush.scale, brush.height - 12];
  brush.paint(() => [[left, y - 5], [left, y], [right, y], [right, y - 5]].forEach((point) => brush.pen.lineTo(...point)), { stroke: "soft", width: 1.5 });
  brush.write(`${metres} m`, (left + right) / 2, y - 9, "soft");
}
