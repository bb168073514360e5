"""What `--report` and `rota report` cost beside a replay, and how quickly a browser draws the page.

python benchmarks/report.py [JOBS] [PAGE.html]
"""

import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from rota_replay.options import HistoryFile
from rota_replay.page.recorder import Recorder
from rota_replay.page.replay import replay_page
from rota_replay.readers import read_history
from rota_replay.report.figures import figures
from rota_replay.report.ledger import Ledger
from rota_replay.report.sources import load
from rota_replay.result import Result
from rota_replay.run import Replay, site_for
from rota_slurm.options import SiteFiles

PROCESSORS = 4096
ZOOM = """async () => {
  const began = performance.now();
  await period.zoom(0.9);
  return performance.now() - began;
}"""
DRAW = """() => Math.min(...[1, 2, 3, 4, 5].map(() => {
  const began = performance.now();
  charts.nodes.draw();
  return performance.now() - began;
}))"""


def write_trace(path: Path, jobs: int) -> None:
    """Jobs of 1 to 256 processors that keep about four fifths of the pool busy."""
    rng, at = random.Random(1), 0.0
    with path.open("w") as trace:
        trace.write(f"; MaxProcs: {PROCESSORS}\n")
        for number in range(1, jobs + 1):
            at += rng.expovariate(1 / 62)
            size, run = 2 ** rng.randint(0, 8), 1 + int(rng.expovariate(1 / 3600))
            user = int(200 * rng.random() ** 3) + 1
            fields = (number, int(at), 60, run, size, -1, -1, size, 2 * run, -1, 1, user, user % 20)
            trace.write(" ".join(map(str, fields)) + " -1 -1 -1 -1 -1\n")


def write_page(trace: Path, page: Path) -> None:
    history = read_history(trace)
    replay = Replay(history, site_for(history, SiteFiles(overrides=("SchedulerType=sched/easy",))))
    recorder = Recorder(replay)
    replay.watchers.append(recorder)
    began = time.process_time()
    replay.run()
    replayed = time.process_time()
    page.write_text(replay_page(trace.name, Result(replay).summary, recorder), "utf-8")
    replaying, writing = replayed - began, time.process_time() - replayed
    print(f"replay, recording included: {replaying:.1f} CPU s")
    print(f"page: {writing:.1f} CPU s, {writing / replaying:.2f} of the replay")
    print(f"size: {page.stat().st_size / 1e6:.1f} MB")


def add_up(trace: Path) -> None:
    began = time.process_time()
    source = load(HistoryFile(trace), SiteFiles(), None)
    read = time.process_time()
    figures(Ledger(source))
    reading, adding = read - began, time.process_time() - read
    print(f"rota report: {adding:.1f} CPU s, {adding / reading:.2f} of reading the trace")


def browse(page: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page()
        tab.goto(page.absolute().as_uri(), timeout=0)
        tab.wait_for_selector("body[data-ready]", timeout=0)
        print(f"open and drawn after: {tab.evaluate('performance.now()') / 1000:.1f} s")
        boxes = tab.evaluate("charts.nodes.run.boxes.job.length")
        print(f"redrawing {boxes:,} boxes: {tab.evaluate(DRAW):.0f} ms")
        print(f"zooming all charts: {min(tab.evaluate(ZOOM) for _ in range(5)):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "made-up.swf")
        page = Path(sys.argv[2]) if sys.argv[2:] else Path(folder, "report.html")
        write_trace(trace, int(sys.argv[1]) if sys.argv[1:] else 500_000)
        add_up(trace)
        write_page(trace, page)
        browse(page)
