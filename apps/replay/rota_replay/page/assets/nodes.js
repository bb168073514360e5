// Jobs on nodes. uPlot has the axes and the cursor. The boxes are written straight into pixels, so
// that a million cost one pass over them.

const PALETTE = ["#4e79c7", "#f0a03c", "#3fae8c", "#d9607a", "#8e6fc9", "#58b7d9", "#a5b84a", "#b07a55"];
const OTHERS = "#a9b2bf";
const WAIT_COLOURS = [
  [60, "#c5d8ee"], [900, "#8fb5de"], [HOUR, "#f5d47a"], [6 * HOUR, "#f0a03c"], [DAY, "#d9542b"],
  [Infinity, "#8c1d2f"],
];
const LABEL_HEIGHT = 16;

function pixelOf(colour, shade = 1) {
  const channels = [1, 3, 5].map((at) => shade * parseInt(colour.slice(at, at + 2), 16));
  return new Uint32Array(Uint8Array.of(...channels, 255).buffer)[0];
}

/** Such as `n[1-3,7],gpu1`. */
function hostlist(names) {
  const ranges = new Map();
  for (const name of names) {
    const [, stem, digits] = name.match(/^(.*?)(\d*)$/s);
    const own = ranges.get(stem) ?? ranges.set(stem, []).get(stem);
    if (digits && own.at(-1)?.[1] && +own.at(-1)[1] + 1 === +digits) own.at(-1)[1] = digits;
    else own.push([digits, digits]);
  }
  return Array.from(ranges, ([stem, own]) => {
    const listed = own.map(([low, high]) => (low === high ? low : `${low}-${high}`)).join();
    return /\D/.test(listed) ? `${stem}[${listed}]` : stem + listed;
  }).join();
}

class NodeChart {
  constructor(element, runs, period) {
    Object.assign(this, { element, runs, period, loaded: new Map(), ranks: {}, chosen: -1 });
    // In fractions of the cluster, so that it carries over to another side.
    this.rows = new View(0, 1, 0);
  }

  create() {
    const { element, period, rows } = this;
    const { scale, tzDate, axis } = period.options();
    const nodeAxis = {
      size: 84,
      grid: { show: false },
      splits: (plot) => this.labelled(plot),
      // The names of nodes differ at their ends.
      values: (plot, ticks) => ticks.map((at) => this.run.nodes.names[this.nodeAt(at * this.cpus)].replace(/^.{2,}(.{11})$/, "…$1")),
    };
    const options = {
      width: widthOf(element),
      height: 460,
      padding: [6, 22, 0, 0],
      tzDate,
      scales: { x: scale, y: { dir: -1, range: () => [rows.from, rows.to] } },
      axes: [{ ...AXIS, size: 36, ...axis }, { ...AXIS, ...nodeAxis }],
      series: [{}, { paths: () => null, points: { show: false } }],
      legend: { show: false },
      cursor: { ...dragging(), points: { show: false } },
      hooks: {
        draw: [() => this.draw()],
        setCursor: [() => this.point()],
        setSelect: [(plot) => (plot.cursor.drag.y ? zoomToSelection(plot, rows, "y") : zoomToSelection(plot, period, "x"))],
      },
    };
    const plot = (this.plot = new uPlot(options, [[period.first, period.last], [0, 1]], element));
    this.outline = Object.assign(html(plot.over, "div"), { hidden: true });
    this.outline.style.cssText = "position: absolute; outline: 2px solid #000; pointer-events: none";
    const choose = (event) => Object.assign(plot.cursor.drag, { x: !event.shiftKey, y: event.shiftKey });
    element.addEventListener("mousedown", choose, { capture: true });
    plot.over.addEventListener("dblclick", () => rows.reset());
    period.attach(element, plot);
    for (const view of [period, rows]) view.watchers.push(() => this.update());
    onKeys(element, {
      ArrowLeft: () => this.step(-1),
      ArrowRight: () => this.step(1),
      ArrowUp: () => rows.move(-0.25),
      ArrowDown: () => rows.move(0.25),
      "Shift+ArrowUp": () => rows.zoom(0.5),
      "Shift+ArrowDown": () => rows.zoom(2),
      0: () => rows.reset(),
      Escape: () => this.choose(-1),
    });
  }

  async show(side, colourBy) {
    if (!this.loaded.has(side)) this.loaded.set(side, unpacked(this.runs[side]));
    this.wanted = side;
    const run = await this.loaded.get(side);
    if (this.wanted !== side) return;
    if (run !== this.run) this.chosen = -1;
    Object.assign(this, { run, firstCpus: [0] });
    for (const cpus of run.nodes.cpus) this.firstCpus.push(this.firstCpus.at(-1) + cpus);
    this.cpus = this.firstCpus.at(-1) || 1;
    this.rows.least = 4 / this.cpus;
    const entries = colourBy === "wait" ? this.colourByWait() : this.colourByName(colourBy);
    byId("node-legend").replaceChildren();
    for (const [name, colour] of entries) {
      const entry = html(byId("node-legend"), "span");
      Object.assign(html(entry, "i"), { className: "swatch" }).style.background = colour;
      entry.append(shorten(name, 80));
    }
    this.fills = entries.map(([, colour]) => pixelOf(colour));
    this.edges = entries.map(([, colour]) => pixelOf(colour, 0.72));
    if (this.plot) this.update();
    else this.create();
  }

  update() {
    this.plot.setData(this.plot.data);
  }

  resize() {
    this.plot?.setSize({ width: widthOf(this.element), height: this.plot.height });
  }

  colourByWait() {
    this.colours = this.run.jobs.wait.map((wait) => WAIT_COLOURS.findIndex(([end]) => wait < end));
    return WAIT_COLOURS.map(([end, colour]) => [end < Infinity ? `under ${duration(end, 1)}` : "longer", colour]);
  }

  /** Those who used most get the colours, and keep them from side to side. */
  colourByName(kind) {
    const { jobs } = this.run;
    const names = this.run.names[kind];
    if (!this.ranks[kind]) {
      const used = new Float64Array(names.length);
      jobs[kind].forEach((code, n) => (used[code] += jobs.cpus[n] * jobs.length[n]));
      const codes = [...names.keys()].sort((a, b) => used[b] - used[a]);
      this.ranks[kind] = codes.slice(0, PALETTE.length).map((code) => names[code]);
    }
    const ranked = this.ranks[kind];
    const colours = names.map((name) => [...ranked, name].indexOf(name));
    this.colours = jobs[kind].map((code) => colours[code]);
    const entries = ranked.map((name, n) => [name, PALETTE[n]]);
    return colours.includes(ranked.length) ? [...entries, ["others", OTHERS]] : entries;
  }

  nodeAt(cpu) {
    return clamp(this.firstCpus.findLastIndex((first) => first <= cpu), 0, this.run.nodes.names.length - 1);
  }

  /** The middles of as many of the nodes in view as there is room to name. */
  labelled(plot) {
    const { from, to } = this.rows;
    const gap = (LABEL_HEIGHT * (to - from)) / plot.height;
    const edges = this.firstCpus.map((cpu) => clamp(cpu / this.cpus, from, to));
    const ticks = [];
    for (let n = 1; n < edges.length; n++) {
      const middle = (edges[n - 1] + edges[n]) / 2;
      if (edges[n] > edges[n - 1] && middle >= (ticks.at(-1) ?? -1) + gap) ticks.push(middle);
    }
    return ticks;
  }

  /** The view in the units of the boxes: seconds from the run's start, and CPUs. */
  get frame() {
    const { period, rows, run, cpus } = this;
    return { from: period.from - run.first, to: period.to - run.first, top: rows.from * cpus, bottom: rows.to * cpus };
  }

  draw() {
    const { ctx, bbox } = this.plot;
    const [width, height] = [Math.max(Math.round(bbox.width), 1), Math.round(bbox.height)];
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer).fill(pixelOf("#f4f6f9"));
    const { from, to, top, bottom } = this.frame;
    const { job, low, height: cpus } = this.run.boxes;
    const { start, length } = this.run.jobs;
    const { colours, fills, edges } = this;
    const [perSecond, perCpu] = [width / (to - from), height / (bottom - top)];
    // A box gets the pixels whose centres it covers. Those between centres would only hide others.
    for (let n = 0; n < job.length; n++) {
      const row = job[n];
      const x0 = Math.max(Math.round((start[row] - from) * perSecond), 0);
      const x1 = Math.min(Math.round((start[row] + length[row] - from) * perSecond), width);
      if (x1 <= x0) continue;
      const y0 = Math.max(Math.round((low[n] - top) * perCpu), 0);
      const y1 = Math.min(Math.round((low[n] + cpus[n] - top) * perCpu), height);
      const [fill, edge] = [fills[colours[row]], edges[colours[row]]];
      for (let y = y0; y < y1; y++) {
        pixels.fill(y === y0 && y1 - y0 > 3 ? edge : fill, y * width + x0, y * width + x1);
        if (x1 - x0 > 3) pixels[y * width + x0] = edge;
      }
    }
    this.firstCpus.forEach((cpu, n, all) => {
      const y = Math.round((cpu - top) * perCpu);
      const roomy = (all[n + 1] - cpu) * perCpu > LABEL_HEIGHT;
      if (roomy && y > 0 && y < height) pixels.fill(0xffffffff, y * width, (y + 1) * width);
    });
    ctx.putImageData(image, bbox.left, bbox.top);
    // The chart has moved under the pointer, or under the job that was chosen without one.
    if (this.pointing) this.point();
    else this.choose(this.chosen >= 0 && this.inView(this.chosen, this.frame) ? this.chosen : -1);
  }

  inView(box, { from, to, top, bottom }) {
    const { jobs, boxes } = this.run;
    const [start, low] = [jobs.start[boxes.job[box]], boxes.low[box]];
    return start <= to && start + jobs.length[boxes.job[box]] > from && low <= bottom && low + boxes.height[box] > top;
  }

  /** Choose the job under the cursor. Only a cursor that has moved takes over from the keys. */
  point() {
    const { plot, run } = this;
    const { left, top } = plot.cursor;
    const moved = this.cursor !== `${left} ${top}`;
    this.cursor = `${left} ${top}`;
    if (!this.outline || !(moved || this.pointing)) return;
    const [time, cpu] = [plot.posToVal(left, "x") - run.first, plot.posToVal(top, "y") * this.cpus];
    const spot = { from: time, to: time, top: cpu, bottom: cpu };
    this.choose(left < 0 ? -1 : run.boxes.job.findLastIndex((_, box) => this.inView(box, spot)));
    this.pointing = left >= 0;
  }

  /** Choose the job in view that started next, or before. The boxes are in that order. */
  step(by) {
    const { job } = this.run.boxes;
    const { frame, chosen } = this;
    for (let box = chosen < 0 && by < 0 ? job.length - 1 : chosen + by; box >= 0 && box < job.length; box += by) {
      if (job[box] !== job[chosen] && this.inView(box, frame)) return this.choose(box);
    }
  }

  /** Bring the job with this id into view. */
  find(id) {
    const { jobs, boxes, first } = this.run;
    const row = jobs.ids.indexOf(id.trim());
    this.choose(boxes.job.indexOf(row));
    if (this.chosen < 0) return (byId("job").textContent = `No job ${id} ran on this side.`);
    const [start, length] = [first + jobs.start[row], jobs.length[row]];
    this.rows.reset();
    this.period.show(start - 2 * length, start + 3 * length);
  }

  choose(box) {
    Object.assign(this, { chosen: box, pointing: false });
    if (!this.outline) return;
    this.outline.hidden = box < 0;
    const text = box < 0 ? "" : this.describe(this.run.boxes.job[box]);
    if (byId("job").textContent !== text) byId("job").textContent = text;
    if (box < 0) return;
    const { jobs, boxes } = this.run;
    const { from, to, top, bottom } = this.frame;
    const x = (time) => 100 * clamp((time - from) / (to - from), 0, 1);
    const y = (cpu) => 100 * clamp((cpu - top) / (bottom - top), 0, 1);
    const [start, low] = [jobs.start[boxes.job[box]], boxes.low[box]];
    const [right, lower] = [x(start + jobs.length[boxes.job[box]]), y(low + boxes.height[box])];
    this.outline.style.inset = `${y(low)}% ${100 - right}% ${100 - lower}% ${x(start)}%`;
  }

  describe(row) {
    const { run, firstCpus } = this;
    const { jobs, boxes } = run;
    const nodes = new Set();
    for (let box = boxes.job.indexOf(row); boxes.job[box] === row; box++) {
      const end = boxes.low[box] + boxes.height[box];
      for (let n = this.nodeAt(boxes.low[box]); firstCpus[n] < end; n++) nodes.add(run.nodes.names[n]);
    }
    const name = (kind) => run.names[kind][jobs[kind][row]];
    const counted = (number, noun) => number && `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
    const memory = jobs.memory[row] && (jobs.memory[row] < 1024 ? `${jobs.memory[row]} MB` : `${count(jobs.memory[row] / 1024)} GB`);
    const held = [counted(jobs.cpus[row], "CPU"), counted(jobs.gpus[row], "GPU"), memory].filter(Boolean);
    const length = duration(jobs.length[row]);
    const end = [
      `It ends after ${length}`,
      `It is still running when the replay stops, after ${length}`,
      `It was still running when the history was exported, so the replay ends it after ${length}`,
    ][jobs.running[row]];
    return [
      `${jobs.ids ? `Job ${jobs.ids[row]}` : "A job"} of ${name("user")}, account ${name("account")}, partition ${name("partition")}`,
      `${held.join(", ")} on ${hostlist(nodes)}`,
      `In the replay it waits ${duration(jobs.wait[row])} and starts ${this.period.moment(run.first + jobs.start[row])}. ${end}.`,
    ].join("\n");
  }
}
