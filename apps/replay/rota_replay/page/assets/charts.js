// The small charts. Each draws a mark for every side, and fills the width of its parent.

const REASONS = {
  Priority: "jobs of higher priority were waiting",
  Resources: "next in line, with too little free",
  Dependency: "another job had to go first",
  BeginTime: "its begin time had not come",
  None: "the scheduler had yet to look at it",
};

/** A window can be of no width at all, as while it is being printed or captured. */
const widthOf = (parent) => Math.max(parent.clientWidth, 200);

/** An empty chart with a value axis, and the function that places a value on it. */
function frame(parent, { height, top, show, title, lines = 4 }) {
  const width = widthOf(parent);
  const root = svg(parent, "svg", { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img" });
  root.setAttribute("aria-label", title);
  const ticks = valueTicks(top, lines);
  const [left, right, bottom] = [44, width - 6, height - 20];
  const y = (value) => bottom - ((bottom - 8) * value) / ticks.at(-1);
  for (const tick of ticks) {
    svg(root, "path", { class: "grid", d: `M${left} ${y(tick)}H${right}` });
    svg(root, "text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, show(tick));
  }
  return { root, left, right, bottom, y };
}

/** Each of `series` has a `name`, a `side`, `times` and `values`. `level` is a dashed line,
 * and what lies outside the period `counted` is shaded. */
function timeChart(parent, series, options) {
  const { clock, span, level, counted, height = 180, filled = true, ...axis } = options;
  const top = Math.max(axis.top ?? 0, level ?? 0, ...series.map((s) => highest(s.values)));
  const { root, left, right, bottom, y } = frame(parent, { ...axis, height, top });
  const x = (time) => left + ((right - left) * Math.min(time, span)) / span;
  for (const [time, label] of clock.ticks(0, span, (right - left) / 75)) {
    svg(root, "text", { x: x(time), y: bottom + 15, "text-anchor": "middle" }, label);
  }
  for (const [from, to] of counted ? [[0, counted[0]], [counted[1], span]] : []) {
    const box = { x: x(from), y: 8, width: Math.max(x(to) - x(from), 0), height: bottom - 8 };
    svg(root, "rect", { ...box, class: "uncounted" });
  }
  for (const { side, times, values } of series.filter((s) => s.values.length)) {
    const line = values.map((v, n) => `${x(times[n]).toFixed(1)} ${y(v).toFixed(1)}`).join("L");
    const area = `M${x(times[0])} ${bottom}L${line}V${bottom}`;
    if (filled) svg(root, "path", { d: area, fill: sideColour(side), opacity: 0.1 });
    svg(root, "path", { class: "line", d: `M${line}`, stroke: sideColour(side) });
  }
  if (level !== undefined) {
    const d = `M${left} ${y(level)}H${right}`;
    svg(root, "path", { d, stroke: "var(--ink)", "stroke-dasharray": "4 3" });
  }
  withTip(root, (event) => {
    const across = event.clientX - root.getBoundingClientRect().left - left;
    const time = clamp(across / (right - left), 0, 1) * span;
    const at = (s) => s.values[Math.max(s.times.findLastIndex((t) => t <= time), 0)] ?? 0;
    return [clock.moment(time), ...series.map((s) => `${s.name}: ${axis.show(at(s))}`)];
  });
}

function waitChart(parent, runs) {
  const edges = runs[0].waitEdges.map((seconds) => (seconds ? duration(seconds, 1) : "0"));
  const classes = Math.max(4, ...runs.map((run) => run.waits.findLastIndex(Boolean) + 1));
  const parts = runs.map(({ waits }) => waits.map((n) => n && n / waits.reduce((a, b) => a + b)));
  const axis = { height: 180, top: highest(parts.flat()), show: percent, title: "Jobs by wait" };
  const { root, left, right, bottom, y } = frame(parent, axis);
  const slot = (right - left) / classes;
  const width = (0.84 * slot) / runs.length;
  for (let n = 0; n <= classes; n += slot < 36 ? 2 : 1) {
    svg(root, "text", { x: left + n * slot, y: bottom + 15, "text-anchor": "middle" }, edges[n]);
  }
  runs.forEach((run, index) => {
    parts[index].slice(0, classes).forEach((part, n) => {
      const x = left + (n + 0.08) * slot + index * width;
      const box = { x, y: y(part), width: Math.max(width - 1, 1), height: bottom - y(part) };
      const range = edges[n + 1] ? `${edges[n]} to ${edges[n + 1]}` : `${edges[n]} or more`;
      const bar = svg(root, "rect", { ...box, rx: 1.5, fill: sideColour(run.side) });
      withTip(bar, () => [range, `${run.name}: ${count(run.waits[n])} jobs, ${percent(part)}`]);
    });
  });
}

function reasonChart(parent, runs) {
  const seconds = runs.map((run) => new Map(run.reasons));
  const most = (reason) => highest(seconds.map((of) => of.get(reason) ?? 0));
  const reasons = [...new Set(seconds.flatMap((of) => [...of.keys()]))];
  reasons.sort((a, b) => most(b) - most(a));
  if (!reasons.length) return html(parent, "p", "No job waited.");
  const thickness = clamp(150 / reasons.length / runs.length, 12, 20);
  const [width, left, row] = [widthOf(parent), 170, runs.length * thickness + 10];
  const viewBox = `0 0 ${width} ${reasons.length * row + 8}`;
  const root = svg(parent, "svg", { class: "chart", viewBox, role: "img" });
  root.setAttribute("aria-label", "Waiting by reason");
  reasons.forEach((reason, n) => {
    const label = { x: left - 8, y: 7 + (n + 0.5) * row, "text-anchor": "end" };
    const name = reason === "None" ? "None (next pass)" : shorten(reason, 26);
    const meaning = Object.hasOwn(REASONS, reason) ? `${reason}: ${REASONS[reason]}` : reason;
    withTip(svg(root, "text", label, name), () => [meaning]);
    runs.forEach((run, index) => {
      const waited = seconds[index].get(reason) ?? 0;
      const length = (Math.max(width - left - 110, 10) * waited) / most(reasons[0]);
      const y = 8 + n * row + index * thickness;
      const box = { x: left, y, width: Math.max(length, 1), height: thickness - 2, rx: 1.5 };
      const part = waited && waited / run.reasons.reduce((sum, [, more]) => sum + more, 0);
      withTip(svg(root, "rect", { ...box, fill: sideColour(run.side) }), () => [meaning, run.name]);
      const text = `${duration(waited)} (${percent(part)})`;
      svg(root, "text", { x: left + length + 6, y: y + thickness / 2 + 3 }, text);
    });
  });
}

/** A chart for each of the accounts named. */
function fairShareCharts(parent, runs, names, figure, time) {
  if (!names.length) return html(parent, "p", "No usage was charged to any account.");
  const accounts = runs.map((run) => new Map(run.fairShare.accounts.map((a) => [a.name, a])));
  // All cells come first, so that each chart finds its final width.
  const cells = names.map(() => html(parent, "div"));
  names.forEach((name, n) => {
    html(cells[n], "h3", name);
    const series = runs.map((run, index) => ({
      name: run.name,
      side: run.side,
      times: run.fairShare.times,
      values: accounts[index].get(name)?.[figure] ?? [],
    }));
    const axis =
      figure === "usage"
        ? { show: percent, level: accounts.find((of) => of.has(name)).get(name).share }
        : { show: (factor) => factor.toFixed(2), top: 1 };
    const look = { height: 110, lines: 2, filled: false, title: name };
    timeChart(cells[n], series, { ...time, ...axis, ...look });
  });
}
