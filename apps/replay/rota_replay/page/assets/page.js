// Filling the page in.

const ACCOUNTS_AT_FIRST = 12;

const runs = JSON.parse(byId("data").textContent);
// Grey is for the baseline of a comparison.
runs.forEach((run, index) => (run.side = runs.length > 1 ? index : 1));
const time = { clock: new Clock(runs[0]), span: highest(runs.map((run) => run.span)) };
const accounts = [...new Set(runs.flatMap((run) => run.fairShare.accounts.map((a) => a.name)))];
const nodeChart = new NodeChart(byId("nodes"), time);

function emptied(id) {
  byId(id).replaceChildren();
  return byId(id);
}

function overTime(key) {
  return runs.map(({ name, side, span, [key]: values }) => {
    return { name, side, values, times: values.map((_, n) => ((n + 0.5) * span) / values.length) };
  });
}

function drawFairShare() {
  const names = byId("all-accounts").hidden ? accounts : accounts.slice(0, ACCOUNTS_AT_FIRST);
  fairShareCharts(emptied("fair-share"), runs, names, byId("share-figure").value, time);
}

function drawCharts() {
  const used = { ...time, top: 1, show: percent, title: "Utilisation over time" };
  used.counted = runs[0].counted;
  timeChart(emptied("utilization"), overTime("utilization"), used);
  timeChart(emptied("queue"), overTime("queue"), { ...time, show: count, title: "Jobs waiting" });
  waitChart(emptied("waits"), runs);
  reasonChart(emptied("reasons"), runs);
  drawFairShare();
  nodeChart.draw();
}

const showNodes = () => nodeChart.show(runs[byId("side").selectedIndex], byId("colour").value);

for (const run of runs) html(byId("side"), "option", shorten(run.name, 50));
legend(byId("sides"), runs.map((run) => [run.name, sideColour(run.side)]));
byId("side").hidden = byId("sides").hidden = runs.length === 1;
if (runs[0].names.account.length === 1) byId("colour").value = "user";
byId("all-accounts").hidden = accounts.length <= ACCOUNTS_AT_FIRST;
byId("all-accounts").textContent = `Show all ${count(accounts.length)} accounts`;
byId("all-accounts").onclick = (event) => {
  event.target.hidden = true;
  drawFairShare();
};
byId("share-figure").onchange = drawFairShare;
byId("side").onchange = byId("colour").onchange = showNodes;
byId("zoom-in").onclick = () => nodeChart.zoom(0.5);
byId("zoom-out").onclick = () => nodeChart.zoom(2);
byId("zoom-reset").onclick = () => nodeChart.reset();
addEventListener("resize", drawCharts);

drawCharts();
showNodes().then(() => (document.body.dataset.ready = "yes"));
