// Opens the replay that the address names, and fills in thumbnails as they come into view.

const entries = JSON.parse(document.getElementById("entries").textContent);
const dialog = document.getElementById("viewer");
const player = new Player(dialog.querySelector(".player"));
const unknown = document.getElementById("unknown-link");
const filters = new Filters(document.querySelector("form.filters"), entries, watchThumbnails);
const slot = (name) => dialog.querySelector(`[data-slot=${name}]`);

function commandBlock([purpose, command]) {
  return make("div", "command", make("small", "", purpose), make("pre", "", command), make("button", "copy", "Copy"));
}

function describe(entry) {
  for (const name of ["title", "where", "decided", "evidence", "cause"]) slot(name).textContent = entry[name] ?? "";
  for (const name of ["verdict", "evidence", "cause"]) slot(name).closest("section").hidden = !entry[name];
  slot("verdict").replaceChildren(entry.verdict ? make("span", `badge ${entry.tone}`, entry.verdict) : "");
  slot("facts").replaceChildren(...entry.facts.map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value))));
  slot("commands").replaceChildren(...entry.commands.map(commandBlock));
  const series = entries.filter((other) => other.series === entry.series);
  const alike = series.filter((other) => other.number === entry.number);
  slot("alike").parentElement.hidden = alike.length < 2;
  slot("alike").replaceChildren(...alike.map((other, index) => {
    const link = Object.assign(make("a", `chip ${other.tone}`, index + 1), { href: `#${other.anchor}` });
    link.setAttribute("aria-current", other === entry);
    return link;
  }));
  slot("count").textContent = `${entry.series} ${entry.number} of ${series.at(-1).number}`;
  // From card to card, among those that the filters leave.
  const admitted = series.filter((other) => filters.admits(other));
  const [before, after] = [admitted.findLast(({ number }) => number < entry.number), admitted.find(({ number }) => number > entry.number)];
  for (const [name, other] of [["previous", admitted.find(({ number }) => number === before?.number)], ["next", after]]) {
    slot(name).disabled = !other;
    slot(name).onclick = () => location.replace(`#${other.anchor}`);
  }
}

function tellUnknown(address) {
  unknown.hidden = !address;
  unknown.firstChild.textContent = address && `This page has nothing at ${address.slice(0, 80)}. The link may be to the report of another run.`;
}

async function openAddress() {
  const wanted = location.hash;
  const entry = entries.find(({ anchor }) => `#${anchor}` === wanted);
  tellUnknown(entry ? "" : wanted);
  if (!entry) return dialog.close();
  const playback = await loadPlayback(entry.anchor);
  if (location.hash !== wanted) return;
  describe(entry);
  slot("missing").hidden = Boolean(playback);
  if (!dialog.open) dialog.showModal();
  player.load(playback);
  for (const panel of dialog.querySelectorAll(".viewer-body, .viewer-body > *")) panel.scrollTop = 0;
  if (!playback) return;
  player.stage.focus({ preventScroll: true });
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) player.seek(playback.key_time ?? playback.end);
  else player.run(true);
}

async function copy(button) {
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  const copied = await Promise.resolve(navigator.clipboard?.writeText(text.textContent).then(() => true)).catch(() => false);
  button.textContent = copied || document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

async function drawThumbnail(canvas) {
  const playback = await loadPlayback(canvas.dataset.anchor);
  const painter = new Painter(canvas);
  if (!playback) return;
  const t = Math.max(playback.key_time - 0.6, playback.start);
  painter.look(playback.camera(t, painter.width, painter.height));
  drawScene(painter, playback, t, { viewpoint: playback.viewpoints[0], ghost: playback.ghost, captions: false });
}

// One a frame, from the top, so that the first is not kept waiting by the rest.
const thumbnails = new IntersectionObserver(async (changes) => {
  for (const { target } of changes.filter((change) => change.isIntersecting)) {
    await drawThumbnail(target);
    await new Promise(requestAnimationFrame);
  }
}, { rootMargin: "2000px" });

function watchThumbnails() {
  thumbnails.disconnect();
  for (const canvas of document.querySelectorAll("canvas[data-anchor]")) thumbnails.observe(canvas);
}

unknown.lastChild.onclick = () => tellUnknown("");
slot("close").onclick = () => dialog.close();
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
dialog.onclose = () => {
  if (dialog.open) return;
  player.load(null);
  if (entries.some(({ anchor }) => `#${anchor}` === location.hash)) history.pushState(null, "", location.href.split("#")[0]);
};
document.addEventListener("keydown", (event) => {
  if (!dialog.open) return;
  const turn = { "[": "previous", "]": "next" }[event.key];
  if (turn) slot(turn).click();
  else if (player.press(event)) event.preventDefault();
});
document.addEventListener("click", ({ target }) => target.matches("button.copy") && copy(target));
addEventListener("hashchange", openAddress);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", watchThumbnails);
watchThumbnails();
openAddress();

for (const root of document.querySelectorAll(".player[data-anchor]")) {
  const inline = new Player(root);
  root.addEventListener("keydown", (event) => inline.press(event) && event.preventDefault());
  loadPlayback(root.dataset.anchor).then((playback) => inline.load(playback));
}
