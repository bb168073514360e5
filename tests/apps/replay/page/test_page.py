"""Reports in a real browser, with its network off."""

import re
import shutil
from contextlib import contextmanager

import pytest

from support.whatif import busy_jobs, rota, rota_json, write_site

playwright = pytest.importorskip("playwright.sync_api", reason="needs the dev extra")

HOSTILE = "</script><img src=x onerror=document.title='run'>{top}"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
PATIENCE = 120_000


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=FLAGS, timeout=PATIENCE)


@contextmanager
def opened(browser, file):
    """The page, which must raise no error and ask for nothing but itself."""
    page = browser.new_page(offline=True, viewport={"width": 1200, "height": 900})
    page.set_default_timeout(PATIENCE)
    seen = []
    page.on("pageerror", lambda error: seen.append(str(error)))
    page.on("console", lambda note: note.type == "error" and seen.append(note.text))
    page.on("request", lambda request: seen.append(request.url))
    page.goto(file.as_uri())
    page.wait_for_selector("body[data-ready]")
    yield page
    page.close()
    assert seen == [file.as_uri()]


def place(page, x, y):
    """A point of the chart of nodes, given in fractions of it."""
    page.locator("#nodes").scroll_into_view_if_needed()
    box = page.locator("#nodes canvas").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def job_at(page, x, y):
    page.mouse.move(*place(page, x, y))
    return page.locator("#tip").inner_text() if page.locator("#tip").is_visible() else None


def colour_at(page, x, y):
    script = """async ([x, y]) => {
      await new Promise(requestAnimationFrame);
      const canvas = document.querySelector("#nodes canvas");
      const pixel = canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1);
      return `rgb(${pixel.data.slice(0, 3).join(", ")})`;
    }"""
    return page.evaluate(script, [x, y])


def legend_colour(page, name):
    swatch = page.locator("#node-legend span", has_text=name).locator("i")
    return swatch.evaluate("swatch => swatch.style.background")


def test_jobs_are_drawn_where_they_ran_and_the_chart_zooms(browser, tmp_path):
    jobs = [
        {"at": 0, "user": "ann", "args": "-w n1 -n 4 -t 60", "runtime": 1000},
        {"at": 500, "user": "bob", "args": "-w n4 -n 4 -t 60", "runtime": 250},
    ]
    site = write_site(tmp_path, jobs)
    rota("replay", *site, "--set", "SchedulerType=sched/fcfs", "--report", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert page.locator("h2").first.inner_text().startswith("2 jobs waited 0 s on average")
        ann, bob = legend_colour(page, "ann"), legend_colour(page, "bob")
        assert [colour_at(page, 0.6, y) for y in (0.1, 0.9)] == [ann, bob]
        assert colour_at(page, 0.3, 0.9) not in (ann, bob)
        assert job_at(page, 0.6, 0.9).startswith("Job 2 on n4\nbob")
        assert job_at(page, 0.3, 0.5) is None

        page.mouse.move(*place(page, 0.55, 0.8))
        page.mouse.down()
        page.mouse.move(*place(page, 0.7, 0.95))
        page.mouse.up()
        assert [colour_at(page, at, at) for at in (0.1, 0.9)] == [bob, bob]
        assert job_at(page, 0.1, 0.1).startswith("Job 2 on n4")
        for _ in range(3):
            page.keyboard.press("ArrowLeft")
        assert colour_at(page, 0.1, 0.5) != bob
        page.click("#zoom-reset")
        assert colour_at(page, 0.1, 0.1) == ann


def test_a_comparison_has_every_chart_and_names_stay_text(browser, tmp_path):
    jobs = busy_jobs(2, light=HOSTILE)
    account = "<svg/onload=document.title=1>"
    jobs = [job | {"args": job["args"].replace("small", account)} for job in jobs]
    change = 'name="<i>new</i>" PriorityWeightFairshare=100000'
    args = ("compare", *write_site(tmp_path, jobs), "--with", change, "--repeats", 2)
    finding = rota_json(*args, "--report", tmp_path / "r.html")["sides"][1]["finding"]
    with opened(browser, tmp_path / "r.html") as page:
        assert page.locator("#finding h2, #finding li").all_inner_texts() == finding
        for chart, lines in (("utilization", 2), ("queue", 2), ("fair-share", 4)):
            assert page.locator(f"#{chart} path.line").count() == lines
        assert page.locator("#waits rect").count() and "Priority" in page.inner_text("#reasons")
        assert page.locator("tr.better th", has_text=HOSTILE).count() == 1
        assert account in page.locator("#fair-share h3").all_inner_texts()

        before = page.locator("#nodes canvas").evaluate("canvas => canvas.toDataURL()")
        page.select_option("#side", "<i>new</i>")
        changed = "old => document.querySelector('#nodes canvas').toDataURL() != old"
        assert any(page.wait_for_timeout(50) or page.evaluate(changed, before) for _ in range(999))
        page.select_option("#colour", "user")
        page.locator("#node-legend span", has_text=HOSTILE).wait_for()
        page.select_option("#share-figure", "factor")
        assert "1.00" in page.inner_text("#fair-share")
        assert (page.title(), page.locator("img").count()) == ("Comparison on jobs.jsonl", 0)
        assert not re.search("NaN|undefined", page.inner_text("body"))

        page.set_viewport_size({"width": 1, "height": 1})
        page.evaluate("dispatchEvent(new Event('resize'))")
        assert page.locator("#queue text").count() < 20


def test_times_follow_a_change_of_the_clocks(browser, tmp_path):
    (history := tmp_path / "sacct.txt").write_text(
        "JobID|User|Submit|Start|Elapsed|State|ReqCPUS\n"
        "1|ann|2024-03-30T12:00:00|2024-03-30T12:00:00|05:00:00|COMPLETED|1\n"
        "2|bob|2024-03-31T12:00:00|2024-03-31T12:00:00|05:00:00|COMPLETED|1\n"
    )
    options = ("--timezone", "Europe/Berlin", "--set", "SchedulerType=sched/fcfs")
    rota("replay", history, *options, "--report", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert "started 30 Mar 2024, 12:00:00" in job_at(page, 0.1, 0.5)
        assert "started 31 Mar 2024, 12:00:00" in job_at(page, 0.9, 0.5)
        ticks = page.evaluate("time.clock.ticks(13 * HOUR, 15 * HOUR, 2)")
        assert ticks == [[46800, "31 Mar 01:00"], [50400, "03:00"], [54000, "04:00"]]


def test_a_page_with_no_jobs_opens(browser, tmp_path):
    site = write_site(tmp_path, [{"at": 5, "user": "ann", "args": "--nonsense", "runtime": 1}])
    rota("replay", *site, "--report", tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert page.locator("h2").first.inner_text() == "No job started."
        assert "the waits: 1 rejected" in page.inner_text("#finding")
        assert "No job waited." in page.inner_text("#reasons")
