// Plots one test's outcomes over two of its parameters, and lists its episodes. The data is from report/sweeps.py.
(() => {
  const MOST_LISTED = 1000, MOST_DOTS = 5000, MOST_OFFERED = 120, RASTER = 80;
  const NEAR = 0.2; // in the classifier's lengths, within which an episode counts as lying in the slice that is shown
  const tests = JSON.parse(document.getElementById("sweep-data").textContent);
  const card = document.getElementById("sweep"), form = card.querySelector("form"), svg = card.querySelector("svg");
  const output = (name) => card.querySelector(`output[name=${name}]`);
  const words = (name) => name.replaceAll("_", " ");
  const shown = (value) => (typeof value === "number" ? String(Number(value.toPrecision(5))) : value);
  const tick = (value) => shown(value).replace(/^.{2,}(.{23})$/su, "…$1"); // paths differ at their ends
  let test, axes, fixed; // the numbers of the parameters across and up, and the values chosen for the others

  function add(parent, tag, attributes = {}, text = "") {
    const child = document.createElementNS(parent.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
    child.textContent = text;
    return parent.appendChild(child);
  }

  function choose(number) {
    test = tests[number];
    test.episodes ??= test.points.map(([values, outcome, fails, speed, grade, referenceFails, referenceSpeed, anchor]) => (
      { values, outcome, fails, speed, grade, referenceFails, referenceSpeed, anchor }));
    test.parameters.forEach((each, k) => {
      each.seen ??= each.choices ?? [...new Set(test.episodes.map((episode) => episode.values[k]))].sort((a, b) => a - b);
    });
    axes = [...test.axes];
    fixed = test.parameters.map((each) => (test.boundary ? each.seen[each.seen.length >> 1] : null));
    showChoices();
    draw();
  }

  function menu(name, texts, chosen, change) {
    const select = add(add(form, "label", {}, `${name} `), "select", { name });
    for (const text of texts) add(select, "option", {}, text);
    select.selectedIndex = chosen;
    select.onchange = () => {
      change(select.selectedIndex);
      [...form.elements].find((each) => each.name === name)?.focus();
    };
  }

  function showChoices() {
    form.replaceChildren();
    if (tests.length > 1) menu("Test", tests.map((each) => each.scenario), tests.indexOf(test), choose);
    const names = test.parameters.map((each) => each.name);
    axes.forEach((k, axis) => menu(["Across", "Up"][axis], names, k, (chosen) => {
      if (axes[1 - axis] === chosen) axes[1 - axis] = k;
      axes[axis] = chosen;
      showChoices();
      draw();
    }));
    test.parameters.forEach((each, k) => {
      if (axes.includes(k) || (!test.boundary && each.seen.length > MOST_OFFERED)) return;
      const every = Math.ceil(each.seen.length / MOST_OFFERED);
      const offered = [...(test.boundary ? [] : [null]), ...each.seen.filter((value, n) => n % every === 0 || value === fixed[k])];
      menu(each.name, offered.map((value) => (value === null ? "all" : shown(value))), offered.indexOf(fixed[k]), (chosen) => {
        fixed[k] = offered[chosen];
        draw();
      });
    });
  }

  // How far apart two values of a parameter are, where its whole range is 1.
  const apart = (each, a, b) => (each.choices ? Number(a !== b) : Math.abs(a - b) / (each.high - each.low));

  function isInSlice(episode) {
    const offsets = test.parameters.map((each, k) => (axes.includes(k) || fixed[k] === null ? 0 : apart(each, episode.values[k], fixed[k])));
    return test.boundary ? Math.hypot(...offsets.map((offset, k) => offset / test.boundary.lengths[k])) <= NEAR : !offsets.some(Boolean);
  }

  // The same sum as `Classifier.log_odds`.
  function logOdds({ points, weights, lengths }, values) {
    let sum = 0;
    points.forEach((point, n) => {
      let squares = 0;
      for (let k = 0; k < values.length; k++) squares += (apart(test.parameters[k], values[k], point[k]) / lengths[k]) ** 2;
      const distance = Math.sqrt(3 * squares);
      sum += weights[n] * (1 + distance) * Math.exp(-distance);
    });
    return sum;
  }

  // An axis from the pixel `from` to `to`. It has a band for each value, or else is a line of numbers.
  function axisOf(k, from, to, banded) {
    const each = test.parameters[k];
    if (!each || banded || each.choices) {
      const values = each?.seen ?? [""], size = (to - from) / values.length, places = new Map(values.map((value, n) => [value, n]));
      const every = Math.ceil((from < to ? 7 * Math.max(...values.map((value) => tick(value).length)) + 14 : 20) / Math.abs(size));
      const index = (value) => places.get(value) ?? 0;
      const steps = values.flatMap((value, n) => [0.001, 0.999].map((part) => [value, from + (n + part) * size]));
      return { size, index, steps, at: (value) => from + (index(value) + 0.5) * size, ticks: values.filter((_, n) => n % every === 0) };
    }
    const { low, high } = each, inset = 8 * Math.sign(to - from), rough = (high - low) / 7, power = 10 ** Math.floor(Math.log10(rough));
    const at = (value) => from + inset + ((value - low) / (high - low)) * (to - from - 2 * inset);
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough), ticks = [];
    for (let n = Math.ceil(low / step); n * step <= high + step * 1e-9; n++) ticks.push(n * step);
    const steps = Array.from({ length: RASTER }, (_, n) => low + ((high - low) * n) / (RASTER - 1)).map((value) => [value, at(value)]);
    return { at, ticks, steps };
  }

  function colourOf(episode, fastest) {
    if (episode.speed !== null) return `color-mix(in oklab, var(--hard) ${Math.round((100 * episode.speed) / fastest)}%, var(--light))`;
    return `var(--${episode.fails ? "otherwise" : episode.outcome === "passed" ? "pass" : "bystander"})`;
  }

  const badness = (episode) => (episode.speed !== null ? 3 + episode.speed : episode.fails ? 2 : episode.outcome === "passed" ? 0 : 1);
  const impact = (speed) => (speed === null ? "" : ` at ${Math.round(speed)} km/h`);

  function describe(episodes, worst) {
    const named = episodes.length > 1 ? axes : test.parameters.keys();
    const lines = [...named].map((k) => `${test.parameters[k].name} = ${shown(worst.values[k])}`);
    const count = (key) => `${episodes.filter((each) => each[key]).length} of ${episodes.length}`;
    lines.push(`${episodes.length > 1 ? `${count("fails")} fail. The worst: ` : ""}${words(worst.outcome)}${impact(worst.speed)}`);
    if (worst.referenceFails === null) return lines.join("\n");
    const alone = worst.referenceFails ? `collides${impact(worst.referenceSpeed)}` : "stays clear";
    return [...lines, `The reference driver ${episodes.length > 1 ? `collides in ${count("referenceFails")}` : alone}`].join("\n");
  }

  function linked(episodes, worst) {
    const group = add(svg, worst.anchor ? "a" : "g", worst.anchor ? { href: `#${worst.anchor}`, tabindex: -1 } : {});
    add(group, "title", {}, describe(episodes, worst));
    return group;
  }

  const cross = (x, y, r) => `M${x - r} ${y - r}l${2 * r} ${2 * r}m0 ${-2 * r}l${-2 * r} ${2 * r}`;

  function drawCells(episodes, x, y, fastest) {
    const cells = new Map(), [width, height] = [x.size, -y.size], edges = { fails: "", referenceFails: "" };
    for (const each of episodes) {
      const key = [x.index(each.values[axes[0]]), y.index(each.values[axes[1]])].join();
      (cells.get(key) ?? cells.set(key, []).get(key)).push(each);
    }
    let marks = "";
    for (const [key, inside] of cells) {
      inside.sort((a, b) => badness(b) - badness(a));
      const [worst] = inside, group = linked(inside, worst), gap = Math.min(width, height) > 12 ? 0.5 : 0;
      const left = x.at(worst.values[axes[0]]) - width / 2, top = y.at(worst.values[axes[1]]) - height / 2;
      const share = inside.filter((each) => each.fails).length / inside.length || 1;
      const box = (part) => ({ x: left + gap, y: top + gap, width: (width - 2 * gap) * part, height: height - 2 * gap });
      if (share < 1) add(group, "rect", { ...box(1), style: `fill: ${colourOf(inside.at(-1), fastest)}` });
      add(group, "rect", { ...box(share), style: `fill: ${colourOf(worst, fastest)}` });
      if (worst.speed !== null && width >= 30 && height >= 18) {
        add(group, "text", { x: left + width / 2, y: top + height / 2 + 4, class: "speed" }, Math.round(worst.speed));
      }
      const [i, j] = key.split(",").map(Number), small = Math.min(3, width / 7, height / 7), corner = Math.min(8, width / 2, height / 2);
      if (inside.some((each) => each.referenceFails)) marks += cross(left + width - corner, top + corner, small);
      for (const [beside, side] of [[[i + 1, j], `M${left + width} ${top}v${height}`], [[i, j + 1], `M${left} ${top}h${width}`]]) {
        const next = cells.get(beside.join());
        for (const name in edges) if (next && next.some((each) => each[name]) !== inside.some((each) => each[name])) edges[name] += side;
      }
    }
    return { ...edges, marks, hasMerged: cells.size < episodes.length };
  }

  function drawDots(episodes, x, y, fastest) {
    let marks = "";
    const radius = episodes.length > 600 ? 3.5 : 6;
    for (const each of episodes.slice(0, MOST_DOTS).sort((a, b) => isInSlice(a) - isInSlice(b) || badness(a) - badness(b))) {
      const [cx, cy] = [x.at(each.values[axes[0]]), y.at(each.values[axes[1]])];
      const isNear = isInSlice(each), look = isNear ? { r: radius } : { r: radius / 2, opacity: 0.5 };
      add(linked([each], each), "circle", { cx, cy, ...look, style: `fill: ${colourOf(each, fastest)}` });
      if (each.referenceFails && isNear) marks += cross(cx, cy, radius / 2.5);
    }
    return { fails: contour(test.boundary, x, y), referenceFails: contour(test.reference_boundary, x, y), marks };
  }

  // Where the log odds are 0, by marching squares. Pieces that meet are joined, so that a dashed line shows as one.
  function contour(boundary, x, y) {
    if (!boundary) return "";
    const field = x.steps.map(([across, px]) => y.steps.map(([up, py]) => (
      [px, py, logOdds(boundary, fixed.map((value, k) => (k === axes[0] ? across : k === axes[1] ? up : value)))])));
    const links = new Map();
    for (let i = 1; i < field.length; i++) {
      for (let j = 1; j < field[i].length; j++) {
        const [a, b, c, d] = [field[i - 1][j - 1], field[i][j - 1], field[i][j], field[i - 1][j]];
        const ends = [[a, b], [b, c], [d, c], [a, d]].filter(([p, q]) => p[2] > 0 !== q[2] > 0)
          .map(([p, q]) => [0, 1].map((n) => (p[n] + ((q[n] - p[n]) * p[2]) / (p[2] - q[2])).toFixed(3)).join(" "));
        ends.forEach((end, n) => links.set(end, [...(links.get(end) ?? []), ends[n ^ 1]]));
      }
    }
    let path = "";
    for (let at of [...links.keys()].sort((a, b) => links.get(a).length - links.get(b).length)) {
      if (links.get(at).length) path += `M${at}`;
      for (let next; (next = links.get(at).pop()); at = next) {
        links.get(next).splice(links.get(next).indexOf(at), 1);
        path += `L${next}`;
      }
    }
    return path;
  }

  function draw() {
    const episodes = test.boundary ? test.episodes : test.episodes.filter(isInSlice), isGrid = test.method === "grid";
    const fastest = Math.max(10, 10 * Math.ceil(test.episodes.reduce((most, each) => Math.max(most, each.speed ?? 0), 0) / 10));
    const rows = test.parameters[axes[1]], isBanded = !rows || isGrid || rows.choices;
    const longest = Math.max(4, ...(rows?.choices ?? rows?.seen.slice(0, 9) ?? []).map((value) => tick(value).length));
    const [width, left] = [Math.max(card.querySelector("figure").clientWidth, 300), rows ? 32 + 7 * longest : 20];
    const bottom = 8 + (isBanded ? Math.min(460, Math.max(rows ? 200 : 0, 56 * (rows?.seen.length ?? 1))) : 460);
    const x = axisOf(axes[0], left, width - 20, isGrid), y = axisOf(axes[1], bottom, 8, isGrid);
    svg.replaceChildren();
    svg.setAttribute("viewBox", `0 0 ${width} ${bottom + 46}`);
    for (const value of x.ticks) add(svg, "text", { class: "tick", x: x.at(value), y: bottom + 17, "text-anchor": "middle" }, tick(value));
    for (const value of y.ticks) add(svg, "text", { class: "tick", x: left - 6, y: y.at(value) + 4, "text-anchor": "end" }, tick(value));
    add(svg, "text", { x: (left + width) / 2, y: bottom + 39, "text-anchor": "middle" }, test.parameters[axes[0]]?.name ?? "");
    add(svg, "text", { transform: `translate(13 ${bottom / 2 + 4}) rotate(-90)`, "text-anchor": "middle" }, rows?.name ?? "");
    add(svg, "path", { class: "grid", d: `M${left} 8H${width - 20}V${bottom}H${left}Z` });
    const lines = (isGrid ? drawCells : drawDots)(episodes, x, y, fastest);
    add(svg, "path", { class: "marks", d: lines.marks });
    add(svg, "path", { class: "edge stack", d: lines.fails });
    add(svg, "path", { class: "edge dashed ink", d: lines.referenceFails });
    const hasReference = test.episodes.some((each) => each.referenceFails !== null), hasEdges = isGrid || Boolean(test.boundary);
    for (const each of card.querySelectorAll(".about-edges, .about-reference")) {
      each.hidden = (each.matches(".about-edges") && !hasEdges) || (each.matches(".about-reference") && !hasReference);
    }
    card.querySelector(".without-reference").hidden = hasReference;
    card.querySelector("figure").hidden = !axes.length;
    output("fastest").value = fastest;
    output("how").value = caption(episodes, isGrid, lines.hasMerged);
    list(episodes, hasReference);
  }

  function caption(episodes, isGrid, hasMerged) {
    const opens = "A failure opens its replay.", isSlice = test.parameters.length > 2;
    if (isGrid) {
      const merged = "A cell of several episodes has the colour and impact speed of the worst, over the share that failed. An edge parts cells with a failure from those with none.";
      return `${hasMerged ? merged : ""} A blank cell was not run. ${opens}`;
    }
    const dots = `Each dot is an episode${episodes.length > MOST_DOTS ? `, of the first ${MOST_DOTS}` : ""}.`;
    const edges = "The edges are a classifier's estimate, and take no account of constraints. The episodes were chosen to find the stack's, so the reference driver's is the rougher.";
    const near = `Large dots, of which there are ${episodes.filter(isInSlice).length}, are near the values chosen above, for which the edges are drawn.`;
    return `${dots} ${test.boundary && isSlice ? near : ""} ${test.boundary ? edges : ""} ${opens}`;
  }

  function list(episodes, hasReference) {
    const table = card.querySelector("table"), some = episodes.length > MOST_LISTED ? `The first ${MOST_LISTED} of ` : "";
    card.querySelector("summary").textContent = `${some}${episodes.length} episode${episodes.length === 1 ? "" : "s"} of ${test.scenario}`;
    card.querySelector("details").open ||= !axes.length;
    table.replaceChildren();
    const head = add(add(table, "thead"), "tr"), body = add(table, "tbody");
    const names = [...test.parameters.map((each) => each.name), "Outcome", "Impact, km/h", ...(hasReference ? ["Reference driver"] : [])];
    for (const name of names) add(head, "th", {}, name);
    for (const each of episodes.slice(0, MOST_LISTED)) {
      const row = add(body, "tr");
      for (const value of each.values) add(row, "td", {}, shown(value));
      const cell = add(row, "td");
      add(each.anchor ? add(cell, "a", { href: `#${each.anchor}` }) : cell, "span", { class: `badge ${each.outcome}` }, words(each.outcome));
      add(row, "td", {}, each.speed === null ? "-" : each.speed.toFixed(1));
      if (hasReference) add(row, "td", {}, each.referenceFails ? `collides${impact(each.referenceSpeed)}` : each.referenceFails === null ? "-" : "stays clear");
    }
  }

  for (const link of document.querySelectorAll("a[data-test]")) {
    link.onclick = (event) => {
      event.preventDefault();
      choose(Number(link.dataset.test));
      card.scrollIntoView();
    };
  }
  addEventListener("resize", draw);
  // At first, the test with the most of both outcomes, since it has an edge to show.
  const mixed = tests.map(({ points }) => Math.min(...[true, false].map((fails) => points.filter((point) => point[2] === fails).length + points.length / 1e6)));
  choose(mixed.indexOf(Math.max(...mixed)));
})();
