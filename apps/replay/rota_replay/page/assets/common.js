"use strict";
// Names from the history reach the page only through textContent.

const HOUR = 3600;
const DAY = 24 * HOUR;
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

const byId = (id) => document.getElementById(id);
const sideColour = (index) => `var(--s${index % 8})`;
const percent = (fraction) => `${+(100 * fraction).toFixed(1)}%`;
const count = (number) => number.toLocaleString("en", { maximumFractionDigits: 1 });
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const highest = (values) => values.reduce((a, b) => Math.max(a, b), 0);

function html(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function svg(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function legend(parent, entries) {
  parent.replaceChildren();
  for (const [name, colour] of entries) {
    const entry = html(parent, "span");
    Object.assign(html(entry, "i"), { className: "swatch" }).style.background = colour;
    entry.append(shorten(name, 80));
  }
}

function showTip(event, lines) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.textContent = lines.join("\n");
  tip.style.left = `${clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${clamp(event.clientY + 14, 0, innerHeight - tip.offsetHeight - 4)}px`;
}

function withTip(element, linesAt) {
  element.addEventListener("pointermove", (event) => showTip(event, linesAt(event)));
  element.addEventListener("pointerleave", () => showTip());
}

function duration(seconds, least = 2) {
  for (const [unit, size] of [["d", DAY], ["h", HOUR], ["min", 60]]) {
    if (seconds >= least * size) return `${count(seconds / size)} ${unit}`;
  }
  return `${Math.round(seconds)} s`;
}

/** Round values from 0 to at least `top`. */
function valueTicks(top, wanted) {
  const rough = (top || 1) / wanted;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 2.5, 5, 10].map((n) => n * power).find((n) => n >= rough * 0.999);
  return Array.from({ length: Math.ceil((top || 1) / step - 1e-3) + 1 }, (_, n) => n * step);
}

/** A run's times in words: dates if the history has them, and otherwise its own clock. */
class Clock {
  constructor(run) {
    this.dated = run.wallClock !== null;
    this.stretches = run.wallClock ?? [[0, run.first]];
  }

  /** What the clock shows at a time, in seconds. */
  shown(time) {
    return time + (this.stretches.findLast(([begin]) => begin <= time) ?? this.stretches[0])[1];
  }

  /** The other way. */
  timeOf(shown) {
    const stretch = this.stretches.findLast(([begin, zero]) => begin + zero <= shown);
    return shown - (stretch ?? this.stretches[0])[1];
  }

  parts(shown) {
    const date = new Date(1000 * Math.round(shown));
    const day = this.dated
      ? `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}`
      : `day ${Math.floor(date / 1000 / DAY)}`;
    const year = this.dated ? ` ${date.getUTCFullYear()}` : "";
    return { day, year, hour: date.toISOString().slice(-13, -5) };
  }

  moment(time) {
    const { day, year, hour } = this.parts(this.shown(time));
    return `${day}${year}, ${hour}`;
  }

  /** Round times between two others, each with its label. */
  ticks(from, to, wanted) {
    const steps = [1, 5, 15, 60, 300, 900, ...[1, 3, 6, 12].map((n) => n * HOUR)];
    steps.push(...[1, 2, 4, 7, 14, 30, 60, 120, 365].map((n) => n * DAY));
    const rough = (to - from) / Math.max(wanted, 1);
    const step = steps.find((n) => n >= rough) ?? Math.ceil(rough / 365 / DAY) * 365 * DAY;
    const ticks = [];
    for (let at = Math.ceil(this.shown(from) / step) * step; at <= this.shown(to); at += step) {
      const time = this.timeOf(at);
      // The hour that a change of the clocks skips or repeats gets no ticks.
      if (this.shown(time) !== at || time < from || time > to) continue;
      const { day, year, hour } = this.parts(at);
      const short = step < 60 ? hour : hour.slice(0, 5);
      const label = at % DAY ? (ticks.length ? short : `${day} ${short}`) : day;
      ticks.push([time, step >= 30 * DAY ? label + year : label]);
    }
    return ticks;
  }
}
