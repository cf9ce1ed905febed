// Reads what `pack` in gallery.py wrote.

function restoreArray({ columns, scale, flat, holes }) {
  const series = columns.map((column) => {
    let [value, change] = [0, 0];
    return column.map((bend) => (value += change += bend) / scale);
  });
  const missing = new Set(holes);
  let read = -1;
  return Array.from({ length: series[0].length + holes.length }, (_, row) => {
    if (missing.has(row)) return null;
    read += 1;
    return flat ? series[0][read] : series.map((values) => values[read]);
  });
}

const unpacked = new Map();

function unpack(element) {
  if (!unpacked.has(element)) {
    const bytes = Uint8Array.from(atob(element.textContent), (letter) => letter.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const revive = (_, value) => (value?.holes ? restoreArray(value) : value);
    unpacked.set(element, new Response(stream).text().then((text) => JSON.parse(text, revive)));
  }
  return unpacked.get(element);
}

// A clip with its roads, or null if the page holds none for this anchor.
async function loadPlayback(anchor) {
  const element = document.getElementById(`clip-${anchor}`);
  if (!element) return null;
  const [clip, roads] = await Promise.all([element, document.getElementById(`map-${element.dataset.map}`)].map(unpack));
  return new Playback(clip, roads);
}
