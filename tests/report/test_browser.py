"""The pages in headless Chromium. Any request, dialog, exception or console message fails a test."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import hdsim_scenarios.report
from hdsim_evaluation.report.page import write_report
from hdsim_scenarios.report.episode_page import write_episode_report
from hdsim_scenarios.report.packing import PER_UNIT, pack
from support.recorded import GLANCING, campaign_document, campaign_row

playwright = pytest.importorskip("playwright.sync_api", reason="playwright, of the dev extra, is not installed")
expect = playwright.expect
expect.set_options(timeout=30_000)

HOSTILE = "</script><script>alert(1)</script><!--"
# How many pixels of a canvas have the colour of a tone, and the mean of their x.
FIND_TONE = """(canvas, tone) => {
  const wanted = parseInt(getComputedStyle(canvas).getPropertyValue(`--${tone}`).slice(1), 16);
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let [count, sum] = [0, 0];
  for (let at = 0; at < data.length; at += 4) {
    const colour = (data[at] << 16) + (data[at + 1] << 8) + data[at + 2];
    if (colour === wanted) [count, sum] = [count + 1, sum + (at / 4) % canvas.width];
  }
  return [count, sum / count];
}"""


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with playwright.sync_playwright() as driver:
        if not found and not Path(driver.chromium.executable_path).exists():
            pytest.skip("no Chromium was found: install it, or run `playwright install chromium`")
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-accelerated-2d-canvas"]
        yield driver.chromium.launch(executable_path=found, args=flags)


@pytest.fixture(scope="module")
def report(crash, tmp_path_factory):
    folder = tmp_path_factory.mktemp("campaign")
    miss = {"t": 3.0, "x": 90.0, "y": 0.0, "other": 1, "other_kind": "car", "other_style": GLANCING, "place": "1"}
    miss |= {"ttc": 1.2, "pet": None, "clearance": 2.0, "braking": 4.5, "rss_margin": None}
    rows = [
        campaign_row(crash, folder, "a", {"verdict": "unavoidable", "type": "struck_from_behind"}, route=HOSTILE),
        campaign_row(crash, folder, "b", {"verdict": "at_fault", "type": "cut_in"}, near_misses=[miss]),
        campaign_row(crash, folder, "d", {"verdict": "unavoidable", "type": "cut_in"}),
        campaign_row(crash, folder, "c", status="stack_error", error=HOSTILE),
    ]
    gate = {"fail_on": "any", "passed": False, "reasons": ["Two collisions."], "failing": []}
    write_report(folder, campaign_document(*rows, gate=gate, notes=[HOSTILE]))
    return folder / "report.html"


@pytest.fixture
def visit(browser):
    complaints, contexts = [], []

    def open_page(path, anchor="", **options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1100, "height": 760}, "offline": True} | options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
        # Reading pixels back, as these tests do, draws a hint about speed.
        page.on("console", lambda message: "willReadFrequently" in message.text or complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri() + anchor)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


def part(page, name):
    return page.locator(f"dialog [data-part={name}]")


def pixels(page, tone):
    return part(page, "stage").evaluate(FIND_TONE, tone)


def paused_at_impact(visit, report, crash, **options):
    page = visit(report, "#failure-a0", reduced_motion="reduce", **options)
    expect(part(page, "clock")).to_have_text(f"{crash.summary['simulated_s']:.1f} s")
    return page


def test_the_page_leads_with_what_is_to_fix_and_a_card_plays_its_replay(visit, report):
    page = visit(report)
    expect(page.locator("h1")).to_have_text("basic has 1 distinct failure to fix, and broke down in 1 of 4 episodes")
    expect(page.locator(".gate")).to_contain_text("gate failed --fail-on any Two collisions.")
    expect(page.locator(".failure h3 a")).to_have_text(["Cut in", "Struck from behind"])
    expect(page.locator(".failure canvas").last).to_have_attribute("height", "168")  # its thumbnail is drawn
    page.locator(".failure").first.click()
    expect(part(page, "play")).to_have_attribute("aria-label", "Pause")
    assert page.url.endswith("#failure-b0")
    page.keyboard.press("Home")
    start, before = part(page, "clock").inner_text(), part(page, "stage").screenshot()
    part(page, "rate").select_option("8")
    part(page, "play").click()
    expect(part(page, "clock")).not_to_have_text(start)
    expect(part(page, "play")).to_have_attribute("aria-label", "Play")  # it stops at the end
    assert part(page, "stage").screenshot() != before
    page.locator("dialog .chip").last.click()
    expect(page.locator("dialog .badge")).to_have_text("unavoidable")
    page.keyboard.press("]")
    expect(page.locator("#viewer-title")).to_have_text("Struck from behind")
    page.keyboard.press("Escape")
    expect(page).to_have_url(report.as_uri())
    page.locator(".near-misses a").click()
    expect(page.locator("#viewer-title")).to_have_text("Near miss")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()


def test_scrubbing_moves_the_picture_and_the_plots_together(visit, report, crash):
    page, rows = paused_at_impact(visit, report, crash), crash.trajectories(4.0, 4.0).to_pylist()
    stack, car = (next(row for row in rows if row["id"] == actor) for actor in (0, 1))
    before = part(page, "stage").screenshot()
    part(page, "scrubber").fill("3")
    page.keyboard.press("Shift+ArrowRight")
    expect(part(page, "clock")).to_have_text("4.0 s")
    assert part(page, "stage").screenshot() != before
    readouts = page.locator("dialog :is(.stack, .other, .ink) > .readout").all_inner_texts()
    gap = stack["x"] - car["x"] - (stack["length"] + car["length"]) / 2
    assert list(map(float, readouts)) == pytest.approx([stack["speed"], car["speed"], gap], abs=0.07)
    page.get_by_role("button", name="impact").click()
    expect(part(page, "clock")).to_have_text(f"{crash.summary['simulated_s']:.1f} s")


def test_zooming_and_panning_move_the_camera(visit, report, crash):
    page = paused_at_impact(visit, report, crash)
    area, x = pixels(page, "stack")
    page.mouse.move(300, 200)
    page.mouse.down()
    page.mouse.move(250, 200)
    page.mouse.up()
    assert pixels(page, "stack")[1] == pytest.approx(x - 50, abs=5)
    page.keyboard.press("0")
    assert pixels(page, "stack") == [area, x]
    ground = pixels(page, "ground")[0]  # beside a straight road that crosses the whole picture
    part(page, "zoomIn").click()
    assert pixels(page, "ground")[0] < 0.95 * ground
    page.mouse.move(370, 250)
    page.mouse.wheel(0, 800)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert pixels(page, "ground")[0] > 1.05 * ground


def test_what_the_driver_perceived_is_drawn_over_the_truth_and_can_be_switched_off(visit, report, crash):
    page = paused_at_impact(visit, report, crash)
    part(page, "scrubber").fill("5")
    expect(part(page, "remarks")).to_contain_text("Eyes off the road")
    expect(part(page, "remarks")).to_contain_text("farther off")
    expect(page.locator("dialog .cause")).to_contain_text("Car 1")
    assert pixels(page, "perceived")[1] > pixels(page, "stack")[1] > pixels(page, "other")[1]
    page.keyboard.press("p")
    assert pixels(page, "perceived")[0] == 0
    expect(page.locator("dialog .curve.perceived")).to_have_count(0)
    page.keyboard.press("End")
    assert pixels(page, "ghost")[0] > 0
    part(page, "showGhost").uncheck()
    assert pixels(page, "ghost")[0] == 0


def test_users_text_stays_text_and_commands_are_copied(visit, report, crash):
    page = paused_at_impact(visit, report, crash, permissions=["clipboard-read", "clipboard-write"])
    expect(page.locator("dialog dl")).to_contain_text(HOSTILE)
    expect(page.locator("dialog dl")).to_contain_text(GLANCING)
    expect(page.locator(".notes")).to_contain_text(HOSTILE)
    page.locator("dialog .copy").nth(2).click()
    expect(page.locator("dialog .copy").nth(2)).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == f"hdsim shrink {report.parent} --failure a0 --out cases"


def test_it_fits_a_phone_in_the_dark(visit, report, crash):
    page = paused_at_impact(visit, report, crash, viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert (
        page.evaluate("[document.body, document.querySelector('.viewer-body')].map((e) => e.scrollWidth)") == [360] * 2
    )
    assert pixels(page, "stack")[0] > 100
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 20, 28)"


def test_an_episodes_page_plays_the_whole_of_it_and_shows_its_verdict(visit, crash, tmp_path):
    write_episode_report(crash.folder, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    expect(page.locator(".failure .badge")).to_have_text("unavoidable")
    expect(page.locator(".card [data-part=clock]")).to_have_text("0.0 s")
    page.locator(".card [data-part=stage]").press("End")
    expect(page.locator(".card [data-part=clock]")).to_have_text(f"{crash.summary['simulated_s']:.1f} s")
    page.keyboard.press("Tab")
    expect(page.locator(".card [data-part=zoomIn]")).to_be_focused()
    page.locator(".failure").click()
    expect(part(page, "driver")).to_have_value("car 1")


def test_the_page_unpacks_what_python_packed(browser):
    page = browser.new_page()
    page.add_script_tag(path=Path(hdsim_scenarios.report.__file__).with_name("templates") / "unpack.js")
    shapes = st.tuples(st.integers(0, 6), st.integers(1, 3)) | st.tuples(st.integers(0, 6))

    @settings(max_examples=30, deadline=None, derandomize=True, database=None)
    @given(arrays(float, shapes, elements=st.floats(-1e7, 1e7) | st.just(np.nan)))
    def check(array):
        flags, rows = page.evaluate("(textContent) => unpack({ textContent })", pack([array.ravel() > 0, array]))
        assert flags == (array.ravel() > 0).tolist()
        assert rows == [
            None if np.isnan(row).any() else pytest.approx(row.tolist(), abs=0.51 / PER_UNIT) for row in array
        ]

    check()
