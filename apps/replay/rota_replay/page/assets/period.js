// The stretch of time that all charts show, and its times in words.

/** The lengths of a slice, as in `series.py`. Each divides the next. */
const STEPS = [1, 5, 15, 60, 300, 900, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR];
for (let days = 1; days < 2 ** 24; days *= 2) STEPS.push(days * DAY);

const DATE = "\n{D} {MMM}";
/** For each distance between ticks: the label, and what a new year, month or day adds to it. */
const TICK_FORMATS = [
  [365 * DAY, "{YYYY}", null, null, null, null, null, null, 1],
  [28 * DAY, "{MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [DAY, "{D} {MMM}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", DATE, DATE, DATE, null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}", DATE, DATE, DATE, null, null, null, 1],
];

/** A part of the range from `first` to `last`, which tells its watchers when it changes. */
class View {
  constructor(first, last, least) {
    Object.assign(this, { first, last, least, from: first, to: last, watchers: [] });
  }

  show(from, to) {
    const whole = this.last - this.first;
    const size = clamp(to - from, Math.min(this.least, whole), whole);
    this.from = clamp((from + to - size) / 2, this.first, this.last - size);
    this.to = this.from + size;
    for (const watcher of this.watchers) watcher();
  }

  zoom(factor, at = (this.from + this.to) / 2) {
    this.show(at - factor * (at - this.from), at + factor * (this.to - at));
  }

  move(part) {
    const shift = part * (this.to - this.from);
    this.show(this.from + shift, this.to + shift);
  }

  reset() {
    this.show(this.first, this.last);
  }
}

class Period extends View {
  /** `offsets` say from when on the clock is how far ahead. A history without dates has none. */
  constructor({ first, last, offsets }) {
    super(first, last, 10);
    this.offsets = offsets;
  }

  /** A date whose UTC fields are what the cluster's clock showed. */
  date(time) {
    const [, offset] = this.offsets?.findLast(([from], n) => !n || from <= time) ?? [0, 0];
    return new Date(1000 * Math.round(time + offset));
  }

  moment(time) {
    const date = this.date(time);
    const [, day, clock] = date.toUTCString().match(/, 0?(.*) (\S+) GMT/);
    return `${this.offsets ? day : `day ${Math.floor(date / 1000 / DAY)}`}, ${clock}`;
  }

  /** What uPlot needs for an axis of this period. */
  options() {
    const scale = { time: !!this.offsets, range: () => [this.from, this.to] };
    const tzDate = (time) => uPlot.tzDate(this.date(time), "Etc/UTC");
    if (this.offsets) return { scale, tzDate, axis: { space: 64, values: TICK_FORMATS } };
    const label = (time, step) => {
      const [day, clock] = this.moment(time).split(", ");
      return step >= DAY ? day : `${clock.slice(0, step < 60 ? 8 : 5)}\n${day}`;
    };
    const values = (plot, ticks, axis, space, step) => ticks.map((time) => label(time, step));
    return { scale, tzDate, axis: { space: 64, incrs: STEPS, values } };
  }

  /** The keys and gestures that every chart over time has. */
  attach(element, plot) {
    onKeys(element, {
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: () => this.reset(),
      "Shift+ArrowLeft": () => this.move(-0.25),
      "Shift+ArrowRight": () => this.move(0.25),
    });
    plot.over.addEventListener("dblclick", () => this.reset());
    const wheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(2 ** clamp(event.deltaY / 200, -1, 1), plot.posToVal(event.offsetX, "x"));
    };
    plot.over.addEventListener("wheel", wheel, { passive: false });
  }
}
