// Jobs on nodes. Boxes are written straight into pixels, so a million cost one pass over them.

const PALETTE = ["#4e79c7", "#f0a03c", "#3fae8c", "#d9607a", "#8e6fc9", "#58b7d9", "#a5b84a", "#b07a55"];
const OTHERS = "#a9b2bf";
const WAIT_COLOURS = [
  [60, "#c5d8ee"], [900, "#8fb5de"], [HOUR, "#f5d47a"], [6 * HOUR, "#f0a03c"], [DAY, "#d9542b"],
  [Infinity, "#8c1d2f"],
];
const MARGIN = { left: 84, bottom: 22 };

async function inflate(text) {
  const bytes = new Uint8Array((text = atob(text)).length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = text.charCodeAt(n);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpack(packed) {
  const columns = {};
  for (const [name, text] of Object.entries(packed)) {
    const bytes = await inflate(text);
    if (name === "ids") {
      columns.ids = JSON.parse(new TextDecoder().decode(bytes));
      continue;
    }
    const size = bytes.length / 4;
    const column = (columns[name] = new Int32Array(size));
    for (let n = 0; n < size; n++) {
      column[n] = bytes[n] | (bytes[size + n] << 8) | (bytes[2 * size + n] << 16) | (bytes[3 * size + n] << 24);
    }
  }
  return columns;
}

function pixelOf(colour, shade = 1) {
  const channels = [1, 3, 5].map((at) => shade * parseInt(colour.slice(at, at + 2), 16));
  return new Uint32Array(Uint8Array.of(...channels, 255).buffer)[0];
}

class NodeChart {
  constructor(element, time) {
    Object.assign(this, { element, ...time, unpacked: new Map(), ranks: {} });
    this.canvas = element.querySelector("canvas");
    this.selection = element.querySelector(".selection");
    this.axes = svg(element, "svg", { class: "chart" });
    // The vertical ends are fractions of the cluster, so a view carries over to another side.
    this.view = { from: 0, to: this.span, top: 0, bottom: 1 };
    this.listen();
  }

  async show(run, colourBy) {
    if (!this.unpacked.has(run)) {
      this.unpacked.set(run, Promise.all([unpack(run.jobs), unpack(run.boxes)]));
    }
    this.wanted = run;
    const [jobs, boxes] = await this.unpacked.get(run);
    if (this.wanted !== run) return;
    Object.assign(this, { run, jobs, boxes, firstCpus: [0] });
    for (const cpus of run.nodes.cpus) this.firstCpus.push(this.firstCpus.at(-1) + cpus);
    this.cpus = this.firstCpus.at(-1) || 1;
    const entries = colourBy === "wait" ? this.colourByWait() : this.colourByName(colourBy);
    legend(byId("node-legend"), entries);
    this.fills = entries.map(([, colour]) => pixelOf(colour));
    this.edges = entries.map(([, colour]) => pixelOf(colour, 0.72));
    this.draw();
  }

  colourByWait() {
    this.colours = this.jobs.wait.map((wait) => WAIT_COLOURS.findIndex(([end]) => wait < end));
    return WAIT_COLOURS.map(([end, colour]) => [
      end < Infinity ? `under ${duration(end, 1)}` : "longer",
      colour,
    ]);
  }

  /** Those who used most get the colours, and keep them from side to side. */
  colourByName(kind) {
    const { jobs } = this;
    const names = this.run.names[kind];
    if (!this.ranks[kind]) {
      const used = new Float64Array(names.length);
      jobs[kind].forEach((code, n) => (used[code] += jobs.cpus[n] * jobs.length[n]));
      const codes = [...names.keys()].sort((a, b) => used[b] - used[a]);
      this.ranks[kind] = codes.slice(0, PALETTE.length).map((code) => names[code]);
    }
    const ranked = this.ranks[kind];
    const colourOf = names.map((name) => [...ranked, name].indexOf(name));
    this.colours = jobs[kind].map((code) => colourOf[code]);
    const entries = ranked.map((name, n) => [name, PALETTE[n]]);
    return colourOf.includes(ranked.length) ? [...entries, ["others", OTHERS]] : entries;
  }

  get size() {
    const { clientWidth, clientHeight } = this.element;
    return [Math.max(clientWidth - MARGIN.left, 1), clientHeight - MARGIN.bottom];
  }

  draw() {
    if (!this.run) return;
    const [width, height] = this.size.map((length) => Math.ceil(length * devicePixelRatio));
    const image = new ImageData(width, height);
    const pixels = new Uint32Array(image.data.buffer).fill(pixelOf("#f4f6f9"));
    const { from, to, top, bottom } = this.view;
    const { job, low, height: cpus } = this.boxes;
    const { start, length } = this.jobs;
    const { colours, fills, edges } = this;
    const [perSecond, perCpu] = [width / (to - from), height / (bottom - top) / this.cpus];
    const firstCpu = top * this.cpus;
    // A box gets the pixels whose centres it covers. Those between centres would only hide others.
    for (let n = 0; n < job.length; n++) {
      const row = job[n];
      const x0 = Math.max(Math.round((start[row] - from) * perSecond), 0);
      const x1 = Math.min(Math.round((start[row] + length[row] - from) * perSecond), width);
      if (x1 <= x0) continue;
      const y0 = Math.max(Math.round((low[n] - firstCpu) * perCpu), 0);
      const y1 = Math.min(Math.round((low[n] + cpus[n] - firstCpu) * perCpu), height);
      const [fill, edge] = [fills[colours[row]], edges[colours[row]]];
      for (let y = y0; y < y1; y++) {
        pixels.fill(y === y0 && y1 - y0 > 3 ? edge : fill, y * width + x0, y * width + x1);
        if (x1 - x0 > 3) pixels[y * width + x0] = edge;
      }
    }
    Object.assign(this.canvas, { width, height }).getContext("2d").putImageData(image, 0, 0);
    this.drawAxes();
  }

  drawAxes() {
    const { axes, cpus, firstCpus } = this;
    const [width, height] = this.size;
    const { from, to, top, bottom } = this.view;
    const place = { left: `${MARGIN.left}px`, width: `${width}px`, height: `${height}px` };
    Object.assign(this.canvas.style, place);
    axes.replaceChildren();
    for (const [time, label] of this.clock.ticks(from, to, width / 90)) {
      const x = MARGIN.left + (width * (time - from)) / (to - from);
      svg(axes, "text", { x, y: height + 15, "text-anchor": "middle" }, label);
    }
    const y = (cpu) => clamp((height * (cpu / cpus - top)) / (bottom - top), 0, height);
    let free = 0;
    this.run.nodes.names.forEach((name, node) => {
      const [upper, lower] = [y(firstCpus[node]), y(firstCpus[node + 1])];
      const middle = (upper + lower) / 2;
      if (lower - upper > 12 && upper) {
        svg(axes, "path", { d: `M${MARGIN.left} ${upper}h${width}`, stroke: "#fff", opacity: 0.7 });
      }
      if (lower > upper && middle >= free) {
        const label = { x: MARGIN.left - 6, y: middle + 4, "text-anchor": "end" };
        // The names of nodes differ at their ends.
        svg(axes, "text", label, name.length > 12 ? `…${name.slice(-11)}` : name);
        free = middle + 16;
      }
    });
  }

  /** Move to a view given in fractions of the present one. */
  reframe(left, right, upper, lower) {
    const within = (low, high, a, b, least, whole) => {
      const size = clamp((b - a) * (high - low), Math.min(least, whole), whole);
      const first = clamp(low + ((a + b) / 2) * (high - low) - size / 2, 0, whole - size);
      return [first, first + size];
    };
    const { view } = this;
    [view.from, view.to] = within(view.from, view.to, left, right, 10, this.span);
    [view.top, view.bottom] = within(view.top, view.bottom, upper, lower, 4 / this.cpus, 1);
    cancelAnimationFrame(this.frame);
    this.frame = requestAnimationFrame(() => this.draw());
  }

  /** Time zooms in alone. Zooming out brings back the other nodes too. */
  zoom(factor, x = 0.5) {
    const more = Math.max(factor - 1, 0) / 2;
    this.reframe(x - x * factor, x + (1 - x) * factor, -more, 1 + more);
  }

  reset() {
    this.zoom(1e12);
  }

  point(event) {
    const box = this.canvas.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  }

  describe([x, y]) {
    if (!this.run || x < 0 || x > 1 || y < 0 || y > 1) return null;
    const { view, jobs, boxes, run } = this;
    const time = view.from + x * (view.to - view.from);
    const cpu = (view.top + y * (view.bottom - view.top)) * this.cpus;
    const node = run.nodes.names[this.firstCpus.findLastIndex((first) => first <= cpu)];
    for (let n = boxes.job.length - 1; n >= 0; n--) {
      if (cpu < boxes.low[n] || cpu >= boxes.low[n] + boxes.height[n]) continue;
      const row = boxes.job[n];
      if (time < jobs.start[row] || time >= jobs.start[row] + jobs.length[row]) continue;
      const name = (kind) => run.names[kind][jobs[kind][row]];
      return [
        `Job ${jobs.ids[row]} on ${node}`,
        `${name("user")}, account ${name("account")}, partition ${name("partition")}`,
        `${count(jobs.cpus[row])} CPUs for ${duration(jobs.length[row])}`,
        `started ${this.clock.moment(jobs.start[row])}, after ${duration(jobs.wait[row])}`,
      ];
    }
    return null;
  }

  /** The box being dragged. One that is nearly a line spans the whole of the other axis. */
  boxTo(point) {
    return [0, 1].flatMap((axis) => {
      const ends = [this.anchor[axis], point[axis]].map((end) => clamp(end, 0, 1));
      const [low, high] = [Math.min(...ends), Math.max(...ends)];
      return (high - low) * this.size[axis] < 8 ? [0, 1] : [low, high];
    });
  }

  drag(event) {
    const point = this.point(event);
    if (this.moving) {
      const [dx, dy] = point.map((at, axis) => this.anchor[axis] - at);
      this.anchor = point;
      return this.reframe(dx, 1 + dx, dy, 1 + dy);
    }
    const [left, right, upper, lower] = this.boxTo(point);
    const [width, height] = this.size;
    this.selection.hidden = right - left + lower - upper === 2;
    Object.assign(this.selection.style, {
      left: `${MARGIN.left + left * width}px`,
      width: `${(right - left) * width}px`,
      top: `${upper * height}px`,
      height: `${(lower - upper) * height}px`,
    });
  }

  listen() {
    const on = (type, act) => this.element.addEventListener(type, act, { passive: false });
    const release = () => ([this.anchor, this.selection.hidden] = [null, true]);
    withTip(this.element, (event) => (this.anchor ? null : this.describe(this.point(event))));
    on("pointerdown", (event) => {
      if (event.button) return;
      [this.anchor, this.moving] = [this.point(event), event.shiftKey];
      this.element.setPointerCapture(event.pointerId);
    });
    on("pointermove", (event) => this.anchor && this.drag(event));
    on("pointerup", (event) => {
      if (this.anchor && !this.moving) this.reframe(...this.boxTo(this.point(event)));
      release();
    });
    on("pointercancel", release);
    on("dblclick", () => this.reset());
    on("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(2 ** clamp(event.deltaY / 200, -1, 1), this.point(event)[0]);
    });
    const keys = {
      ArrowLeft: () => this.reframe(-0.2, 0.8, 0, 1),
      ArrowRight: () => this.reframe(0.2, 1.2, 0, 1),
      ArrowUp: () => this.reframe(0, 1, -0.2, 0.8),
      ArrowDown: () => this.reframe(0, 1, 0.2, 1.2),
      "+": () => this.zoom(0.5),
      "-": () => this.zoom(2),
    };
    on("keydown", (event) => {
      if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      keys[event.key]();
    });
  }
}
