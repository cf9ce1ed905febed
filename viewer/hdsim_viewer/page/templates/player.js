// The player: time, the camera, and the controls of both.

class Player {
  static ZOOMS = [0.15, 30];

  constructor(root) {
    this.root = root;
    for (const element of root.querySelectorAll("[data-part]")) this[element.dataset.part] = element;
    this.play.onclick = () => this.run(!this.playing);
    this.scrubber.oninput = () => this.seek(this.scrubber.valueAsNumber);
    for (const choice of [this.driver, this.showPerceived, this.showGhost]) choice.onchange = () => this.replot();
    this.zoomIn.onclick = () => this.zoomBy(1.4);
    this.zoomOut.onclick = () => this.zoomBy(1 / 1.4);
    this.recentre.onclick = () => this.follow();
    this.listenToStage();
    this.keepKeys(root.closest("dialog") ?? root);
    this.listenToPlots();
    new ResizeObserver(() => this.draw()).observe(this.stage);
    addEventListener("resize", () => this.replot());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  load(playback) {
    this.playback = playback;
    this.run(false);
    this.root.hidden = !playback;
    if (!playback) return;
    Object.assign(this.scrubber, { min: playback.start, max: playback.end });
    const drivers = playback.viewpoints.map(({ driver }) => playback.tracks[driver].name);
    this.driver.replaceChildren(...drivers.map((name) => new Option(name)));
    this.driver.disabled = drivers.length < 2;
    this.perceivedSwitch.hidden = drivers.length === 0;
    this.ghostSwitch.hidden = !playback.ghost;
    this.ghostOutcome.textContent = playback.ghost?.outcome ?? "";
    Object.assign(this, { t: playback.start, zoom: 1, pan: [0, 0] });
    this.replot();
  }

  get viewpoint() {
    return this.showPerceived.checked ? this.playback.viewpoints[this.driver.selectedIndex] : undefined;
  }

  run(playing) {
    this.playing = playing;
    this.play.setAttribute("aria-label", playing ? "Pause" : "Play");
    cancelAnimationFrame(this.frame);
    if (!playing) return;
    if (this.t >= this.playback.end - 1e-6) this.t = this.playback.start;
    let last = null;
    const advance = (now) => {
      // A long wait, as in a hidden tab, is not time that was watched.
      this.t = Math.min(this.t + Math.min((now - (last ?? now)) / 1000, 0.25) * this.rate.value, this.playback.end);
      last = now;
      this.draw();
      if (this.t < this.playback.end) this.frame = requestAnimationFrame(advance);
      else this.run(false);
    };
    this.frame = requestAnimationFrame(advance);
  }

  seek(t) {
    this.run(false);
    this.t = clamp(t, this.playback.start, this.playback.end);
    this.draw();
  }

  // What is at `spot`, in pixels from the middle, stays there.
  zoomBy(factor, spot = [0, 0]) {
    const zoom = clamp(this.zoom * factor, ...Player.ZOOMS);
    this.panBy(...spot.map((pixels) => -pixels * (1 - this.zoom / zoom)), zoom);
  }

  panBy(right, down, zoom = this.zoom) {
    this.pan = [this.pan[0] - right / this.scale, this.pan[1] + down / this.scale];
    this.zoom = zoom;
    this.draw();
  }

  follow() {
    Object.assign(this, { zoom: 1, pan: [0, 0] });
    this.draw();
  }

  replot() {
    if (!this.playback) return;
    this.charts = new Plots(this.plots, this.playback, this.viewpoint, this.showGhost.checked);
    this.draw();
  }

  draw() {
    const { playback, t } = this;
    if (!playback || this.stage.clientWidth === 0) return;
    const [painter, viewpoint, ghost] = [new Painter(this.stage), this.viewpoint, this.showGhost.checked && playback.ghost];
    const { x, y, scale } = playback.camera(t, painter.width, painter.height, ghost);
    this.scale = scale * this.zoom;
    painter.look({ x: x + this.pan[0], y: y + this.pan[1], scale: this.scale });
    drawScene(painter, playback, t, { viewpoint, ghost, captions: true });
    this.scrubber.value = t;
    this.scrubber.setAttribute("aria-valuetext", `${t.toFixed(1)} s`);
    this.clock.textContent = `${t.toFixed(1)} s`;
    this.charts.show(t);
    const [heading, ...remarks] = this.remarksAt(t, viewpoint, ghost);
    this.remarks.classList.toggle("ghost", playback.isOverAt(t));
    this.remarks.replaceChildren(...(heading ? [make("b", "", heading)] : []), ...remarks.map((remark) => make("div", "", remark)));
  }

  // A heading and its lines, or nothing.
  remarksAt(t, viewpoint, ghost) {
    const { playback } = this;
    if (playback.isOverAt(t)) return ["The recording has ended", ...(ghost ? [`The reference driver ${ghost.outcome}`] : [])];
    const remarks = viewpoint?.remarks[Math.floor(playback.stepAt(t) + 1e-6)] ?? [];
    return remarks.length ? [`What ${playback.tracks[viewpoint.driver].name} gets wrong`, ...remarks] : [];
  }

  // A control that was used with the mouse hands the keys back, so that Space plays. One reached with Tab keeps them.
  keepKeys(within) {
    let byPointer = false;
    within.addEventListener("pointerdown", () => (byPointer = true));
    within.addEventListener("keydown", () => (byPointer = false), { capture: true });
    for (const [name, controls] of [["click", "button, label, input"], ["change", "select"]]) {
      within.addEventListener(name, ({ target }) => byPointer && target.closest(controls) && this.stage.focus({ preventScroll: true }));
    }
  }

  // True if the key meant something.
  press({ key, shiftKey, target, ctrlKey, metaKey, altKey }) {
    const isNative = target.matches("select") || (key === " " && target.matches("button, [type=checkbox]"));
    if (!this.playback || ctrlKey || metaKey || altKey || isNative) return false;
    const stride = shiftKey ? 1 : 0.1;
    const action = {
      " ": () => this.run(!this.playing),
      ArrowLeft: () => this.seek(this.t - stride),
      ArrowRight: () => this.seek(this.t + stride),
      Home: () => this.seek(this.playback.start),
      End: () => this.seek(this.playback.end),
      "+": () => this.zoomIn.click(),
      "=": () => this.zoomIn.click(),
      "-": () => this.zoomOut.click(),
      0: () => this.follow(),
      w: () => this.panBy(0, 40),
      a: () => this.panBy(40, 0),
      s: () => this.panBy(0, -40),
      d: () => this.panBy(-40, 0),
      p: () => this.showPerceived.click(),
      g: () => this.showGhost.click(),
    }[key];
    action?.();
    return Boolean(action);
  }

  // One pointer drags, two pinch, and the wheel zooms. In a page that scrolls, the wheel waits for a click.
  listenToStage() {
    const { stage } = this;
    const pointers = new Map();
    const fromMiddle = (event) => [event.offsetX - stage.clientWidth / 2, event.offsetY - stage.clientHeight / 2];
    stage.onpointerdown = (event) => {
      stage.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, fromMiddle(event));
    };
    stage.onpointerup = stage.onpointercancel = (event) => pointers.delete(event.pointerId);
    stage.onpointermove = (event) => {
      const [before, now] = [pointers.get(event.pointerId), fromMiddle(event)];
      if (!before) return;
      pointers.set(event.pointerId, now);
      const other = [...pointers.values()].find((spot) => spot !== now);
      const apart = ([x, y]) => Math.hypot(x - other[0], y - other[1]) + 1;
      if (other) this.zoomBy(apart(now) / apart(before), other);
      else this.panBy(now[0] - before[0], now[1] - before[1]);
    };
    stage.addEventListener("wheel", (event) => {
      if (!stage.closest("dialog") && document.activeElement !== stage) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / (event.deltaMode ? 20 : 400)), fromMiddle(event));
    }, { passive: false });
  }

  listenToPlots() {
    const { plots } = this;
    plots.onclick = ({ target }) => target.dataset.t && this.seek(Number(target.dataset.t));
    plots.onpointerdown = plots.onpointermove = (event) => {
      if (!event.buttons || event.target.dataset.t) return;
      const { left, width } = plots.getBoundingClientRect();
      this.seek(mix(this.playback.start, this.playback.end, (event.clientX - left) / width));
    };
  }
}
