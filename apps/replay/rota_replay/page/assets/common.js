// Names from the history reach the page only through textContent.

const HOUR = 3600;
const DAY = 24 * HOUR;

const byId = (id) => document.getElementById(id);
const colourOf = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const percent = (fraction) => `${+(100 * fraction).toFixed(1)}%`;
const count = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function duration(seconds, least = 2) {
  for (const [unit, size] of [["d", DAY], ["h", HOUR], ["min", 60]]) {
    if (seconds >= least * size) return `${count(seconds / size)} ${unit}`;
  }
  return `${Math.round(seconds)} s`;
}

function html(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

/** A value with all that `packing.py` packed in it restored. */
async function unpacked(value) {
  if (value === null || typeof value !== "object") return value;
  if (!value.packed) {
    const parts = await Promise.all(Object.values(value).map(unpacked));
    if (Array.isArray(value)) return parts;
    return Object.fromEntries(Object.keys(value).map((key, n) => [key, parts[n]]));
  }
  const text = atob(value.packed);
  const deflated = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) deflated[n] = text.charCodeAt(n);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  if (value.type === "json") return new Response(stream).json();
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const size = bytes.length / 4;
  const words = new Int32Array(size);
  for (let n = 0; n < size; n++) {
    words[n] = bytes[n] | (bytes[size + n] << 8) | (bytes[2 * size + n] << 16) | (bytes[3 * size + n] << 24);
  }
  return value.type === "float" ? new Float32Array(words.buffer) : words;
}

/** Call the function that `keys` has for a key, such as `Shift+ArrowLeft`. */
function onKeys(element, keys) {
  element.addEventListener("keydown", (event) => {
    // A character such as + may take Shift to type.
    const act = keys[event.shiftKey && event.key.length > 1 ? `Shift+${event.key}` : event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  });
}
