// The charts under the scrubber, which share its axis of time.

function svgElement(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

class Plots {
  constructor(root, playback, viewpoint, withGhost) {
    Object.assign(this, { root, playback, readouts: [] });
    const isShown = ({ driver, tone }) => (driver === null || driver === viewpoint?.driver) && (withGhost || tone !== "ghost");
    const charts = playback.charts.map((chart) => this.chart(chart, chart.curves.filter(isShown)));
    root.replaceChildren(this.flags(), ...charts);
    root.querySelector(".chart:last-child .plot")?.after(this.axis());
  }

  share(t) {
    return (t - this.playback.start) / (this.playback.end - this.playback.start || 1);
  }

  placed(element, t, until = null) {
    element.style.left = `${100 * this.share(t)}%`;
    if (until !== null) element.style.width = `${100 * (this.share(until) - this.share(t))}%`;
    return element;
  }

  // Each mark's name goes in the first row that has room for it, to the left of its line if it fits.
  flags() {
    const [strip, width, rows] = [make("div", "flags-strip"), this.root.clientWidth, []];
    for (const { name, tone, t, until } of this.playback.marks) {
      const [at, size] = [this.share(t) * width, 6.6 * name.length + 14];
      const leftwards = until === null ? at > size : at + size > width;
      const [from, to] = leftwards ? [at - size, at] : [at, at + size];
      const row = [0, 1, 2].find((row) => (rows[row] ?? []).every(([left, right]) => to < left || from > right));
      if (row === undefined) continue;
      (rows[row] ??= []).push([from, to]);
      const flag = this.placed(make("button", `flag ${tone} ${leftwards ? "leftwards" : ""}`, name), t);
      Object.assign(flag.dataset, { t });
      flag.title = `Go to ${t.toFixed(1)} s`;
      flag.style.height = `${17 * (row + 1)}px`;
      flag.style.zIndex = 3 - row;
      strip.append(flag);
    }
    strip.style.height = `${17 * rows.length}px`;
    return strip;
  }

  chart({ name, unit }, curves) {
    const values = curves.flatMap((curve) => curve.values.filter((value) => value !== null));
    const [least, most] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), 0));
    const grid = roundDown((most - least || 1) / 2);
    const [bottom, top] = [Math.floor(least / grid) * grid, Math.max(Math.ceil(most / grid), 1) * grid];
    const svg = svgElement("svg", { viewBox: `0 0 ${this.playback.times.length - 1 || 1} 1`, preserveAspectRatio: "none", role: "img", "aria-label": `${name} over time` });
    const key = make("div", "key", make("b", "", name, make("small", "", ` ${unit}`)));
    for (const curve of curves) {
      const path = curve.values.map((value, step) =>
        value === null ? "" : `${(curve.values[step - 1] ?? null) === null ? "M" : "L"}${step} ${((top - value) / (top - bottom)).toFixed(3)}`);
      svg.append(svgElement("path", { class: `curve ${curve.tone}`, d: path.join("") }));
      const readout = make("b", "readout");
      key.append(make("span", curve.tone, make("i", ""), `${curve.name} `, readout));
      this.readouts.push([readout, curve.values, unit === "km/h" ? 0 : 1]);
    }
    const marks = this.playback.marks.map(({ tone, t, until }) => this.placed(make("div", `${until === null ? "mark" : "span"} ${tone}`), t, until));
    if (this.playback.isOverAt(this.playback.end)) marks.push(this.placed(make("div", "span bystander"), this.playback.times[this.playback.recorded - 1], this.playback.end));
    const levels = [top, bottom].map((level) => make("small", "level", String(+level.toPrecision(4))));
    return make("div", "chart", make("div", "plot", ...marks, svg, ...levels, make("div", "cursor")), key);
  }

  axis() {
    const { start, end } = this.playback;
    const [axis, grid] = [make("div", "axis"), roundDown(((end - start || 1) * 130) / Math.max(this.root.clientWidth, 200))];
    for (let count = Math.ceil(start / grid); count * grid <= end + 1e-6; count += 1) {
      axis.append(this.placed(make("small", "", `${+(count * grid).toFixed(2)} s`), count * grid));
    }
    return axis;
  }

  show(t) {
    this.root.style.setProperty("--now", `${100 * this.share(t)}%`);
    const step = Math.round(this.playback.stepAt(t));
    for (const [readout, values, digits] of this.readouts) readout.textContent = values[step]?.toFixed(digits) ?? "–";
  }
}
