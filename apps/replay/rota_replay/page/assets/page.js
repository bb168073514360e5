// Filling the page in.

const data = JSON.parse(byId("data").textContent);
const period = new Period(data.period);
const charts = {};

function zoomControls() {
  const actions = {
    earlier: () => period.move(-0.5),
    later: () => period.move(0.5),
    "zoom-in": () => period.zoom(0.5),
    "zoom-out": () => period.zoom(2),
    "zoom-reset": () => [period, charts.nodes?.rows].forEach((view) => view?.reset()),
  };
  for (const [id, act] of Object.entries(actions)) byId(id).onclick = act;
  const tell = () => (byId("shown").value = `${period.moment(period.from)} to ${period.moment(period.to)}`);
  period.watchers.push(tell);
  tell();
}

/** One chart for all accounts. A line has each account's values in turn, or a level for each. */
async function accountChart(packed) {
  const figures = await unpacked(packed);
  for (const [id, chart] of Object.entries(figures)) {
    const whole = chart.lines.map((line) => line.series);
    const choose = () => {
      chart.lines.forEach((line, n) => {
        const { values, weights } = whole[n];
        const row = line.rows[byId("account").selectedIndex];
        const own = row === null ? [] : values.subarray(row * weights.length, (row + 1) * weights.length);
        line.series = { ...whole[n], values: line.levels ? own.map(() => line.levels[row]) : own };
      });
      charts[id]?.update();
    };
    choose();
    byId("account").addEventListener("change", choose);
    charts[id] = new TimeChart(byId(id), chart, period);
  }
}

async function nodeChart(runs) {
  const chart = (charts.nodes = new NodeChart(byId("nodes"), runs, period));
  const show = () => chart.show(byId("side").selectedIndex, byId("colour").value);
  byId("side").onchange = byId("colour").onchange = show;
  onKeys(byId("find"), { Enter: () => chart.find(byId("find").value) });
  await show();
}

function resize() {
  for (const chart of Object.values(charts)) chart.resize();
}

async function fill() {
  for (const button of document.querySelectorAll("button.more")) {
    button.onclick = () => {
      const rest = button.previousElementSibling.lastElementChild;
      button.ariaExpanded = !(rest.hidden = !rest.hidden);
    };
  }
  if (byId("zoom")) zoomControls();
  for (const [id, chart] of Object.entries(await unpacked(data.charts))) {
    charts[id] = chart.classes ? new ClassChart(byId(id), chart) : new TimeChart(byId(id), chart, period);
  }
  if (data.accounts) await accountChart(data.accounts);
  if (data.runs) await nodeChart(data.runs);
  addEventListener("resize", resize);
  for (const type of ["beforeprint", "afterprint"]) {
    addEventListener(type, () => {
      document.body.classList.toggle("printing", type === "beforeprint");
      resize();
    });
  }
  resize();
  document.body.dataset.ready = "yes";
}

fill();
