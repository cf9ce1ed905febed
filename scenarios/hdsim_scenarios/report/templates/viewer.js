// Opens the replay that the address names, and fills in thumbnails as they come into view.

const entries = JSON.parse(document.getElementById("entries").textContent);
const dialog = document.getElementById("viewer");
const player = new Player(dialog.querySelector(".player"));
const slot = (name) => dialog.querySelector(`[data-slot=${name}]`);

function commandBlock([purpose, command]) {
  return make("div", "command", make("small", "", purpose), make("pre", "", command), make("button", "copy", "Copy"));
}

function describe(entry) {
  for (const name of ["title", "where", "rule", "evidence", "cause"]) slot(name).textContent = entry[name] ?? "";
  for (const name of ["verdict", "cause"]) slot(name).closest("section").hidden = !entry[name];
  slot("verdict").replaceChildren(entry.verdict ? make("span", `badge ${entry.verdict}`, entry.verdict.replace("_", " ")) : "");
  slot("facts").replaceChildren(...entry.facts.map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value))));
  slot("commands").replaceChildren(...entry.commands.map(commandBlock));
  const alike = entries.filter((other) => entry.group !== null && other.group === entry.group);
  slot("alike").parentElement.hidden = alike.length < 2;
  slot("alike").replaceChildren(...alike.map((other, index) => {
    const link = Object.assign(make("a", `chip ${other.verdict}`, index + 1), { href: `#${other.anchor}` });
    link.setAttribute("aria-current", other === entry);
    return link;
  }));
  const place = entries.indexOf(entry);
  slot("count").textContent = `${place + 1} of ${entries.length}`;
  for (const [name, other] of [["previous", entries[place - 1]], ["next", entries[place + 1]]]) {
    slot(name).disabled = !other;
    slot(name).onclick = () => location.replace(`#${other.anchor}`);
  }
}

async function openAddress() {
  const wanted = location.hash;
  const entry = entries.find(({ anchor }) => `#${anchor}` === wanted);
  if (!entry) return dialog.close();
  const reel = await loadReel(entry.anchor);
  if (location.hash !== wanted) return;
  describe(entry);
  slot("missing").hidden = Boolean(reel);
  if (!dialog.open) dialog.showModal();
  player.load(reel);
  if (!reel) return;
  player.stage.focus({ preventScroll: true });
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) player.seek(reel.key_time);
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
  const reel = await loadReel(canvas.dataset.anchor);
  if (!reel) return;
  const [brush, t] = [new Brush(canvas), Math.max(reel.key_time - 0.6, reel.start)];
  brush.look(reel.camera(reel.stepAt(t), brush.width, brush.height));
  drawScene(brush, reel, t, { viewpoint: reel.viewpoints[0], ghost: reel.ghost, captions: false });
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
  loadReel(root.dataset.anchor).then((reel) => inline.load(reel));
}
