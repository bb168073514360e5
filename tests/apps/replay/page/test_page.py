"""Pages in a real browser, with its network off."""

import re
import shutil
from contextlib import contextmanager

import pytest

from support.whatif import CONF, busy_jobs, rota, rota_json, write_site

pytestmark = pytest.mark.slow

playwright = pytest.importorskip("playwright.sync_api", reason="needs the dev extra")

HOSTILE = "</script><img src=x onerror=document.title='run'>{top}"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
PATIENCE = 120_000
FCFS = ("--set", "SchedulerType=sched/fcfs")
CUT_OFF = """() => [...document.querySelectorAll("h2, td, th, .tile, .mark, select, canvas")]
  .filter((each) => {
    const holder = each.closest(".scrolls") ?? each.closest("section");
    return each.getBoundingClientRect().right > holder.getBoundingClientRect().right + 1;
  })
  .map((each) => each.outerHTML.slice(0, 80))
  .concat(document.documentElement.scrollWidth > innerWidth ? ["the page"] : [])"""


@pytest.fixture(scope="module")
def tab():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path, args=FLAGS, timeout=PATIENCE)
        page = browser.new_page(offline=True, timezone_id="Asia/Tokyo", reduced_motion="reduce")
        page.set_default_timeout(PATIENCE)
        page.seen = []
        page.on("pageerror", lambda error: page.seen.append(str(error)))
        page.on("console", lambda note: note.type == "error" and page.seen.append(note.text))
        page.on("request", lambda request: page.seen.append(request.url))
        yield page


@contextmanager
def opened(page, file):
    """The page, which must raise no error and ask for nothing but itself."""
    page.seen.clear()
    page.mouse.move(0, 0)
    page.set_viewport_size({"width": 1200, "height": 900})
    page.goto(file.as_uri())
    page.wait_for_selector("body[data-ready]")
    yield page
    assert not re.search("NaN|undefined|null", page.inner_text("body"))
    assert page.seen == [file.as_uri()]


def settled(page):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def place(page, x, y, chart="nodes"):
    """A point of a chart, given in fractions of it."""
    area = page.locator(f"#{chart} .u-over")
    area.evaluate("area => area.scrollIntoView({block: 'center'})")
    settled(page)
    box = area.bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def job_at(page, x, y):
    page.mouse.move(*place(page, x, y))
    return page.text_content("#job")


def drag(page, begin, right, down):
    page.mouse.move(*begin)
    page.mouse.down()
    page.mouse.move(begin[0] + right, begin[1] + down, steps=2)
    page.mouse.up()


def view(page):
    """Seconds across, and fractions of the cluster down."""
    return page.evaluate("[period.from, period.to, charts.nodes.rows.from, charts.nodes.rows.to]")


def colour_at(page, x, y):
    script = """([x, y]) => {
      const { ctx, bbox } = charts.nodes.plot;
      const pixel = ctx.getImageData(bbox.left + x * bbox.width, bbox.top + y * bbox.height, 1, 1);
      return `rgb(${pixel.data.slice(0, 3).join(", ")})`;
    }"""
    return page.evaluate(script, [x, y])


def legend_colour(page, name):
    swatch = page.locator("#node-legend span", has_text=name).locator("i")
    return swatch.evaluate("swatch => swatch.style.background")


def fits_both_widths_and_paper(page):
    for width in (1200, 390):
        page.set_viewport_size({"width": width, "height": 900})
        settled(page)
        assert page.evaluate(CUT_OFF) == []
    page.set_viewport_size({"width": 720, "height": 900})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    settled(page)
    assert page.evaluate(CUT_OFF) == []
    kept = "all => all.map((each) => getComputedStyle(each).printColorAdjust)"
    assert set(page.locator(".u-marker, .swatch, .bar i").evaluate_all(kept)) == {"exact"}
    assert not page.locator("#zoom-in").is_visible()
    page.emulate_media(media="screen")


@pytest.fixture(scope="module")
def two_jobs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    jobs = [
        {"at": 0, "user": "ann", "args": "-w n[1-2] -n 8 -t 60", "runtime": 2000},
        {"at": 500, "user": "bob", "args": "-w n4 -n 4 -t 60", "runtime": 250},
    ]
    rota("replay", *write_site(folder, jobs), *FCFS, "--until", 1000, "--report", folder / "r.html")
    return folder / "r.html"


def test_jobs_are_drawn_where_they_ran_and_a_drag_zooms_time_alone(tab, two_jobs):
    with opened(tab, two_jobs) as page:
        assert page.locator("h2").first.inner_text() == "There is no verdict on the replay."
        ann, bob = legend_colour(page, "ann"), legend_colour(page, "bob")
        assert [colour_at(page, 0.6, y) for y in (0.1, 0.9)] == [ann, bob]
        assert colour_at(page, 0.3, 0.9) not in (ann, bob)
        running = job_at(page, 0.6, 0.1)
        assert "8 CPUs on n[1-2]" in running and "still running when the replay stops" in running
        assert job_at(page, 0.3, 0.6) == ""
        assert job_at(page, 0.6, 0.9).startswith("Job 2 of bob")

        drag(page, place(page, 0.55, 0.8), 5, 60)
        assert view(page) == [0, 1000, 0, 1]
        begin = place(page, 0.55, 0.8)
        drag(page, begin, place(page, 0.7, 0)[0] - begin[0], 30)
        assert view(page) == pytest.approx([550, 700, 0, 1], abs=2) and view(page)[2:] == [0, 1]
        assert colour_at(page, 0.1, 0.9) == bob
        assert page.evaluate("charts.queue.plot.scales.x.min") == view(page)[0]

        assert job_at(page, 0.1, 0.9).startswith("Job 2")
        page.keyboard.press("Shift+ArrowLeft")
        page.keyboard.press("Shift+ArrowLeft")
        assert page.text_content("#job") == ""

        page.keyboard.down("Shift")
        drag(page, place(page, 0.5, 0.5), 20, 100)
        page.keyboard.up("Shift")
        assert view(page)[1] - view(page)[0] == pytest.approx(150, abs=2) and view(page)[2] > 0.4
        page.click("#zoom-reset")
        assert view(page) == [0, 1000, 0, 1]


def test_the_keyboard_reaches_everything(tab, two_jobs):
    with opened(tab, two_jobs) as page:

        def tab_to(name):
            for _ in range(20):
                page.keyboard.press("Tab")
                if page.evaluate("document.activeElement.id") == name:
                    return
            pytest.fail(f"Tab does not reach {name}")

        tab_to("cpu")
        page.keyboard.press("ArrowRight")
        assert page.locator("#cpu .u-value").all_inner_texts() == [
            "5 s from day 0, 00:00:00",
            "50%",
        ]
        page.keyboard.press("+")
        assert view(page) == [250, 750, 0, 1]
        page.keyboard.press("0")
        tab_to("find")
        page.keyboard.type("2\n")
        assert page.inner_text("#job").startswith("Job 2 of bob")
        tab_to("nodes")
        page.keyboard.press("ArrowLeft")
        assert page.inner_text("#job").startswith("Job 1 of ann")
        for key in ("Shift+ArrowUp", "ArrowDown", "ArrowDown", "ArrowDown"):
            page.keyboard.press(key)
        assert view(page)[2:] == [0.5, 1] and page.text_content("#job") == ""


def test_a_comparison_fits_and_names_stay_text(tab, tmp_path):
    jobs = busy_jobs(2, light=HOSTILE)
    account = "<svg/onload=document.title=1>"
    jobs = [job | {"args": job["args"].replace("small", account)} for job in jobs]
    change = 'name="<i>new</i>" PriorityWeightFairshare=100000'
    args = ("compare", *write_site(tmp_path, jobs), "--with", change, "--with", "nodes=+1")
    _, *sides = rota_json(*args, "--repeats", 2, "--report", tmp_path / "r.html")["sides"]
    with opened(tab, tmp_path / "r.html") as page:
        shown = page.locator("#finding h2, #finding li").all_inner_texts()
        assert shown == [sentence for side in sides for sentence in side["finding"]]
        names = ["baseline", "<i>new</i>", "nodes=+1"]
        assert page.locator("#queue .u-label").all_inner_texts()[1:] == names
        assert page.locator("#ranking tbody tr").count() == 3
        assert page.locator("tr.better th", has_text=HOSTILE).count() >= 1

        factors = "charts.factor.plot.data[1].join()"
        before = page.evaluate(factors)
        page.select_option("#account", label=account)
        assert page.evaluate(factors) != before
        page.select_option("#side", label="nodes=+1")
        page.select_option("#colour", "user")
        page.locator("#node-legend span", has_text=HOSTILE).wait_for()
        assert page.evaluate("charts.nodes.cpus") == 20
        assert (page.title(), page.locator("img").count()) == ("Comparison on jobs.jsonl", 0)
        fits_both_widths_and_paper(page)
        assert page.pdf().startswith(b"%PDF")


def test_times_follow_a_change_of_the_clocks_and_the_queue_shows_its_peak(tab, tmp_path):
    burst = "|cat|2024-03-30T20:00:00|2024-03-30T20:00:09|00:00:00|COMPLETED|1\n"
    (history := tmp_path / "sacct.txt").write_text(
        "JobID|User|Submit|Start|Elapsed|State|ReqCPUS\n"
        "1|ann|2024-03-30T12:00:00|2024-03-30T12:00:00|05:00:00|COMPLETED|1\n"
        "2|bob|2024-03-31T12:00:00|2024-03-31T12:00:00|05:00:00|COMPLETED|1\n"
        + "".join(f"{n}{burst}" for n in range(3, 10))
    )
    rota("replay", history, "--timezone", "Europe/Berlin", *FCFS, "--report", tmp_path / "r.html")
    with opened(tab, tmp_path / "r.html") as page:
        assert page.locator("h2").first.inner_text().startswith("The verdict on the replay is")
        assert "starts 30 Mar 2024, 12:00:00" in job_at(page, 0.1, 0.5)
        assert "starts 31 Mar 2024, 12:00:00" in job_at(page, 0.9, 0.5)
        assert page.locator("#queue .u-label").all_inner_texts()[1:] == ["replayed", "recorded"]
        assert page.evaluate("Math.max(...charts.queue.plot.data[2])") == 7
        assert "in each 5 min. Peaks: 7 at 30 Mar 2024, 20:00 (recorded)" in page.inner_text("body")
        page.evaluate("period.show(period.first + 13 * HOUR, period.first + 15 * HOUR)")
        ticks = page.evaluate("charts.queue.plot.axes[0]._values.map((tick) => tick.slice(0, 5))")
        assert ticks == ["01:00", "01:30", "03:00", "03:30", "04:00"]


def test_the_page_of_rota_report_fits_and_lists_every_account(tab, tmp_path):
    row = "{0}|u{0}|a{0}|2024-03-01T12:00:00|2024-03-01T12:{0}:00|01:00:00|120|cpu=1,mem=1G|10:00\n"
    (history := tmp_path / "sacct.txt").write_text(
        "JobID|User|Account|Submit|Start|Elapsed|TimelimitRaw|AllocTRES|TotalCPU\n"
        + "".join(map(row.format, range(10, 40))).replace("a10", HOSTILE)
    )
    rota("report", history, "--report", tmp_path / "r.html")
    with opened(tab, tmp_path / "r.html") as page:
        assert page.locator("#accounts tbody tr:visible").count() == 12
        page.locator("#accounts button").press("Enter")
        assert page.locator("#accounts tbody tr:visible").count() == 30
        assert HOSTILE in page.inner_text("#accounts") and page.locator("img").count() == 0
        assert "no column MaxRSS" in page.inner_text("#idle-mem")
        assert page.evaluate("Math.max(...charts.queue.plot.data[1])") == 30
        fits_both_widths_and_paper(page)


def test_a_page_with_no_jobs_opens(tab, tmp_path):
    jobs = [{"at": 5, "user": "ann", "args": "--nonsense", "runtime": 1}]
    rota("replay", *write_site(tmp_path, jobs, CONF), "--report", tmp_path / "r.html")
    with opened(tab, tmp_path / "r.html") as page:
        assert page.inner_text(".headline") == "In the replay, no job starts."
        assert "the waits: 1 rejected" in page.inner_text("#finding")
        assert "No job waits." in page.inner_text("#reasons")
