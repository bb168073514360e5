// The charts of lines. uPlot draws them, and its legend gives the values under the cursor.

const UNITS = { percent, count, duration, factor: (value) => value.toFixed(2) };
const WAIT_TICKS = [1, 2, 5, 15, 30, 60, 120, 300, 600, 1800, ...[1, 2, 3, 6].map((n) => n * HOUR)];
WAIT_TICKS.push(...STEPS.filter((step) => step >= 12 * HOUR));
const AXIS = { stroke: "#566172", font: "11px system-ui, sans-serif", grid: { stroke: "#e3e7ed", width: 1 }, ticks: { show: false } };
/** A drag of fewer pixels is a click. */
const LEAST_DRAG = 8;
const PIXELS_A_SLICE = 1.5;

/** A window can be of no width at all, as while it is being printed or captured. */
const widthOf = (element) => Math.max(element.clientWidth, 200);

/** A drag zooms time alone, however slanted it is. */
const dragging = () => ({
  drag: { x: true, y: false, setScale: false, dist: LEAST_DRAG },
  bind: { dblclick: () => null },
});

/** Give the ends of what was dragged over to the view of that axis. */
function zoomToSelection(plot, view, axis) {
  const { left, top, width, height } = plot.select;
  const [begin, size] = axis === "x" ? [left, width] : [top, height];
  plot.setSelect({ width: 0, height: 0 }, false);
  if (size >= LEAST_DRAG) view.show(plot.posToVal(begin, axis), plot.posToVal(begin + size, axis));
}

class LineChart {
  /** `across` has the options of the horizontal axis. */
  create(element, { unit, top = 0, lines }, across, look) {
    const show = UNITS[unit];
    const incrs = { duration: WAIT_TICKS, count: [...Array(30).keys()].map((n) => [1, 2, 5][n % 3] * 10 ** Math.floor(n / 3)) };
    const series = lines.map(({ name, colour, dashed }) => ({
      label: shorten(name, 60),
      stroke: colourOf(colour),
      width: dashed ? 1.25 : 1.5,
      dash: dashed ? [4, 3] : [],
      points: { show: false },
      value: (plot, value) => (value == null ? "" : show(value)),
      ...look,
    }));
    // uPlot's own maximum leaves out a slice that begins before the view.
    const range = (plot) => {
      const most = Math.max(0, ...plot.data.filter((_, n) => n && plot.series[n].show).flat());
      return [0, top && most <= top ? top : 1.05 * most || 1];
    };
    const options = {
      width: widthOf(element),
      height: 200,
      padding: [10, 22, 0, 0],
      tzDate: across.tzDate,
      scales: { x: across.scale, y: { range } },
      axes: [
        { ...AXIS, size: 36, ...across.axis },
        { ...AXIS, size: 54, incrs: incrs[unit], values: (plot, ticks) => ticks.map((tick) => show(tick)) },
      ],
      series: [{ value: (plot, x) => (x == null ? "" : across.describe(x)) }, ...series],
      legend: { markers: { dash: (plot, n) => (lines[n - 1].dashed ? "dashed" : "solid") } },
      cursor: { y: false, ...across.cursor },
      hooks: across.hooks,
    };
    Object.assign(this, { element, plot: new uPlot(options, [[], ...lines.map(() => [])], element) });
    element.querySelector(".u-legend").ariaLive = "polite";
    onKeys(element, { ArrowLeft: () => this.step(-1), ArrowRight: () => this.step(1) });
  }

  /** Move the cursor to the next point, for those without a mouse. */
  step(by) {
    const { plot } = this;
    const points = plot.data[0];
    const next = clamp((plot.cursor.idx ?? -1) + by, 0, points.length - 1);
    const left = plot.valToPos(points[next] + (this.slice ?? 0) / 2, "x");
    plot.setCursor({ left: clamp(left, 0, plot.over.clientWidth - 1), top: 1 });
  }

  resize() {
    this.plot.setSize({ width: widthOf(this.element), height: this.plot.height });
  }
}

/** Lines over the period, in slices that get shorter as it is zoomed. */
class TimeChart extends LineChart {
  constructor(element, chart, period) {
    super();
    Object.assign(this, { chart, period });
    const across = {
      ...period.options(),
      describe: (time) => `${duration(this.slice, 1)} from ${period.moment(time)}`,
      cursor: { ...dragging(), dataIdx: (plot, line, n, time) => n - (n > 0 && plot.data[0][n] > time) },
      hooks: {
        setSelect: [(plot) => zoomToSelection(plot, period, "x")],
        drawClear: [(plot) => this.shade(plot)],
      },
    };
    // A mean over jobs has no value in a slice without any.
    const dots = { spanGaps: true, points: { show: true, size: 4 } };
    this.create(element, chart, across, chart.sparse ? dots : { paths: uPlot.paths.stepped({ align: 1 }) });
    period.attach(element, this.plot);
    period.watchers.push(() => this.update());
    this.update();
  }

  /** Shade what lies outside the time that the figures count. */
  shade(plot) {
    if (!this.chart.counted) return;
    const { left, top, width, height } = plot.bbox;
    const [begin, end] = this.chart.counted.map((time) => clamp(plot.valToPos(time, "x", true), left, left + width));
    plot.ctx.save();
    plot.ctx.fillStyle = "#56617222";
    plot.ctx.fillRect(left, top, begin - left, height);
    plot.ctx.fillRect(end, top, left + width - end, height);
    plot.ctx.restore();
  }

  update() {
    const { from, to } = this.period;
    const { lines } = this.chart;
    const wanted = ((to - from) * (this.chart.sparse ? 8 : PIXELS_A_SLICE)) / widthOf(this.element);
    const least = Math.max(wanted, ...lines.map(({ series }) => series.step));
    const slice = (this.slice = STEPS.find((step) => step >= least));
    const first = Math.floor(from / slice);
    const times = Array.from({ length: Math.ceil(to / slice) - first + 1 }, (_, n) => (first + n) * slice);
    this.plot.setData([times, ...lines.map(({ series }) => merged(series, times, slice, this.chart))]);
    this.element.closest("section").querySelector(".slice").textContent = duration(slice, 1);
  }

  resize() {
    super.resize();
    this.update();
  }
}

/** A series' weighted mean, or its peak, in longer slices. Null where it has nothing. */
function merged({ first, step, values, weights }, times, slice, { peaks, sparse }) {
  const points = times.map((time) => {
    const begin = (time - first) / step;
    let [sum, weight, most] = [0, 0, 0];
    for (let n = Math.max(begin, 0); n < Math.min(begin + slice / step, values.length); n++) {
      sum += values[n] * weights[n];
      weight += weights[n];
      most = Math.max(most, values[n]);
    }
    return weight ? (peaks ? most : sum / weight) : null;
  });
  // A step is drawn up to the next point, so the last needs one after it.
  const last = points.findLastIndex((point) => point !== null);
  if (!sparse && last >= 0 && last === points.length - 2) points[last + 1] = points[last];
  return points;
}

/** Lines over a few named classes. */
class ClassChart extends LineChart {
  constructor(element, chart) {
    super();
    const { classes, lines } = chart;
    const across = {
      scale: { time: false },
      axis: { space: 44, incrs: [1, 2, 3, 4], values: (plot, ticks) => ticks.map((n) => classes[n]) },
      describe: (n) => `${chart.each} ${classes[n]}`,
      cursor: { drag: { x: false, y: false } },
    };
    this.create(element, chart, across, { points: { show: true, size: 5 } });
    this.plot.setData([[...classes.keys()], ...lines.map((line) => line.values)]);
  }
}
