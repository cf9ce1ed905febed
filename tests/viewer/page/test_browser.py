"""The pages in headless Chromium. Any request, dialog, exception or console message fails a test."""

import re
import shutil
from dataclasses import fields
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import hdsim_viewer.page
from hdsim_evaluation.campaign_file import TrafficSummary
from hdsim_evaluation.regression.gate import apply_gate
from hdsim_evaluation.report.page import write_report
from hdsim_sim.saved_episode import SavedEpisode
from hdsim_viewer.page.gallery import PER_UNIT, pack
from support import campaigns
from support.episodes import write_page_of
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
        campaign_row(
            crash, folder, "a", {"verdict": "unavoidable", "type": "struck_from_behind", "group": "a"}, route=HOSTILE
        ),
        campaign_row(crash, folder, "b", {"verdict": "at_fault", "type": "cut_in"}, near_misses=[miss]),
        campaign_row(crash, folder, "d", {"verdict": "unavoidable", "type": "cut_in"}),
        campaign_row(crash, folder, "c", status="stack_error", error=HOSTILE),
    ]
    gate = {"fail_on": "any", "passed": False, "reasons": ["Two collisions."], "failing": []}
    write_report(folder, campaign_document(*rows, gate=gate, notes=[HOSTILE]))
    return folder / "report.html"


@pytest.fixture(scope="module")
def judged(overrun, stall, tmp_path_factory):
    """Nine groups, of which the first has two failures; a stall; and a low score that is nobody's fault."""
    folder, avoidable = tmp_path_factory.mktemp("judged"), {"verdict": "avoidable"}
    evidence = {"text": "It broke no rule.", "rule": None, "hazard_t": None, "decided_by": "approach"}
    changes = [{}, avoidable | {"other_kind": "truck", "evidence": evidence}]
    changes += [avoidable | {"place": f"p{number}", "group": f"p{number}"} for number in range(6)]
    changes += [{"verdict": "unavoidable", "place": "q", "group": "q"}]
    changes += [{"verdict": "unavoidable", "to_fix": False, "type": "oncoming", "other_kind": "truck", "group": "r"}]
    rows = [
        campaign_row(overrun, folder, "a", *changes),
        campaign_row(stall, folder, "b", violations=stall.summary["review"]["violations"][-1:], driving_score=20.0),
        campaign_row(stall, folder, "c", status="timeout", blocked_by="traffic", driving_score=77.0),
    ]
    summary = {"traffic": "mixed", "collisions": 10, "distance_km": 0.3, "infractions_per_km": {}, "statuses": {}}
    summary = dict.fromkeys(field.name for field in fields(TrafficSummary)) | summary | {"violations": 1}
    document = campaign_document(*rows, mode="routes", traffics=[TrafficSummary(**summary)])
    write_report(folder, document | {"gate": apply_gate(document, "at_fault")})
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
    expect(page.locator("h1")).to_have_text("basic has 1 group of failures to fix, and broke down in 1 of 4 episodes")
    expect(page.locator(".gate")).to_contain_text("gate failed --fail-on any Two collisions.")
    expect(page.locator(".failure .example b")).to_have_text(["Cut in", "Struck from behind"])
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
    assert readouts[:2] == [f"{stack['speed'] * 3.6:.0f}", f"{car['speed'] * 3.6:.0f}"]
    assert float(readouts[2]) == pytest.approx(gap, abs=0.07)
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


def test_the_reference_driver_plays_on_in_view_after_the_recording(visit, judged, overrun):
    failure = overrun.findings["failures"][0]
    evidence, page = failure["evidence"], visit(judged, "#failure-a0", reduced_motion="reduce")
    expect(part(page, "clock")).to_have_text(f"{failure['t']:.1f} s")
    expect(page.locator("dialog :is(.stack, .other) > .readout")).to_have_text(["47", "11"])  # from before contact
    expect(page.locator("dialog dl")).to_contain_text("Relative speed36 km/h")
    expect(page.locator("dialog [data-slot=decided]")).to_contain_text("Decided by the rule")
    assert not re.search(r"m/s(?!²)", page.locator("dialog").inner_text())
    gap = re.search(r"with ([\d.]+) m to spare", part(page, "ghostOutcome").inner_text())[1]
    assert float(gap) == pytest.approx(evidence["least_gap"], abs=0.05)
    page.keyboard.press("End")
    expect(part(page, "clock")).to_have_text(f"{evidence['ghost']['t'][-1]:.1f} s")
    expect(part(page, "remarks")).to_contain_text("The recording has ended")
    assert pixels(page, "ghost")[0] > 0 and pixels(page, "other")[0] > 0 and pixels(page, "stack")[0] == 0
    part(page, "showGhost").uncheck()
    assert pixels(page, "ghost")[0] == 0


def test_filters_narrow_the_cards_the_pins_and_what_comes_next(visit, judged):
    page = visit(judged, reduced_motion="reduce")
    ranks, pins = page.locator(".filtered .rank:visible"), page.locator(".pin:visible")
    expect(ranks).to_have_text(list("1234569"))  # two are folded away
    page.get_by_label("Verdict").select_option("to fix")
    expect(ranks).to_have_text(list("12345678"))
    page.get_by_label("Verdict").select_option("unavoidable, but to fix")
    expect(ranks).to_have_text(["8"])
    page.get_by_role("button", name="Show all").click()
    expect(pins).to_have_text(list("123456789"))
    page.get_by_label("Road user").select_option("truck")
    expect(pins).to_have_text(["1", "9"])
    expect(page.locator(".filters output")).to_have_text("2 of 9 groups, 2 of 10 collisions")
    expect(page.locator(".filtered .badge:visible")).to_have_text(["avoidable", "unavoidable"])  # not card 1's worst
    page.locator(".failure").first.click()
    expect(page).to_have_url(f"{judged.as_uri()}#failure-a1")
    expect(page.locator("dialog [data-slot=decided]")).to_contain_text("Decided on the approach")
    page.get_by_role("button", name="Next").click()
    expect(page.locator("[data-slot=count]")).to_have_text("Failure 9 of 9")
    expect(page.locator("dialog dl")).to_contain_text("Gatelets it pass")
    page.keyboard.press("Escape")
    page.get_by_label("Type").select_option("oncoming")
    expect(ranks).to_have_text(["9"])
    expect(page.locator(".filtered h2").first).to_be_hidden()


@pytest.mark.parametrize(("width", "panel"), [(1100, "aside"), (400, ".viewer-body")])
def test_a_card_opens_under_its_number_and_the_next_from_the_top(visit, judged, width, panel):
    page = visit(judged, reduced_motion="reduce", viewport={"width": width, "height": 500})
    page.locator(".failure").nth(1).click()
    expect(page.locator("[data-slot=count]")).to_have_text("Failure 2 of 9")
    assert page.locator(panel).evaluate("(panel) => (panel.scrollTop = 300, panel.scrollTop)") > 0
    page.keyboard.press("]")
    expect(page.locator("[data-slot=count]")).to_have_text("Failure 3 of 9")
    assert page.locator(panel).evaluate("(panel) => panel.scrollTop") == 0


def test_space_plays_after_a_click_on_a_control_and_works_one_reached_by_the_keys(visit, judged):
    page = visit(judged, "#failure-a0", reduced_motion="reduce")
    for control in (
        part(page, "showGhost"),
        part(page, "ghostOutcome"),
        part(page, "zoomIn"),
        page.locator("dialog .copy").first,
    ):
        control.click()
        checked = part(page, "showGhost").is_checked()
        page.keyboard.press("Home")
        page.keyboard.press("Space")
        assert part(page, "play").get_attribute("aria-label") == "Pause"
        assert part(page, "showGhost").is_checked() == checked
    part(page, "showGhost").press("Space")
    assert part(page, "showGhost").is_checked() != checked


def test_a_link_to_nothing_says_so(visit, judged):
    page = visit(judged, "#failure-<b>gone")
    expect(page.get_by_role("alert")).to_contain_text("This page has nothing at #failure-")
    page.locator(".failure").nth(1).click()
    expect(page.locator("#unknown-link")).to_be_hidden()


def test_a_violation_and_a_low_score_each_open_a_replay(visit, judged, stall):
    page = visit(judged, reduced_motion="reduce")
    expect(page.locator("h1")).to_have_text("basic has 8 groups of failures to fix, and stalled in 1 of 3 episodes")
    expect(page.locator(".drives tbody .badge")).to_have_count(2)
    page.locator(".violations .failure").click()
    expect(part(page, "clock")).to_have_text(f"{stall.summary['review']['violations'][-1]['t']:.1f} s")
    expect(page.locator("dialog dl")).to_contain_text("Gatefails on it")
    page.keyboard.press("Escape")
    page.locator(".chip", has_text="77").click()
    expect(page.locator("dialog [data-slot=evidence]")).to_contain_text("Other traffic held the stack up")
    expect(part(page, "clock")).to_have_text("30.0 s")
    assert pixels(page, "stack")[0] > 100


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
    write_page_of(crash.folder, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    expect(page.locator(".failure .badge")).to_have_text("unavoidable")
    expect(page.locator(".card [data-part=clock]")).to_have_text("0.0 s")
    page.locator(".card [data-part=stage]").press("End")
    expect(page.locator(".card [data-part=clock]")).to_have_text(f"{crash.summary['simulated_s']:.1f} s")
    page.keyboard.press("Tab")
    expect(page.locator(".card [data-part=zoomIn]")).to_be_focused()
    page.locator(".failure").click()
    expect(part(page, "driver")).to_have_value("car 1")


def test_an_episodes_page_shows_its_margins_near_misses_and_named_actors(visit, close_call):
    findings, page = SavedEpisode(close_call).findings, visit(close_call / "report.html")
    expect(page.locator(".margins dd").first).to_have_text(f"{findings['margins']['ttc']:.1f} s")
    expect(page.locator(".actors tbody tr", has_text="sudden")).to_contain_text("lead braking")
    page.get_by_role("button", name="encounter with sudden").click()
    expect(page.locator(".card [data-part=clock]")).to_have_text(f"{findings['near_misses'][0]['t']:.1f} s")
    page.locator(".near-misses a").click()
    expect(page.locator("dialog dl")).to_contain_text("sudden · car")
    page.keyboard.press("Escape")
    page.locator(".actors tr", has_text="distant").get_by_role("link").click()
    expect(page.locator("#viewer-title")).to_have_text("Closest approach")


def test_the_page_unpacks_what_python_packed(browser):
    page = browser.new_page()
    page.add_script_tag(path=Path(hdsim_viewer.page.__file__).with_name("templates") / "unpack.js")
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


def test_a_sweep_is_plotted_over_the_parameters_that_the_reader_picks(visit, tmp_path):
    """The stack fails where x is 0, and the reference driver also where x is 1 with the bus."""
    rows = []
    for x, y, kind in product(range(3), range(2), ("bus", HOSTILE)):
        reference = {"collides": x == 0 or (x, kind) == (1, "bus"), "relative_speed": 1.0}
        own = {"scenario": HOSTILE, "case": "c", "values": {"x": x, HOSTILE: y, "kind": kind}, "reference": reference}
        failures = [campaigns.failure(f"f{len(rows)}") | {"relative_speed": 10.0}] * (x == 0)
        rows.append(campaigns.row(str(len(rows)), *failures, **own))
    parameters = [{"name": "x", "low": 0, "high": 2}, {"name": HOSTILE, "low": 0, "high": 1}]
    parameters.append({"name": "kind", "choices": ["bus", HOSTILE]})
    halves = {"lengths": [1, 1, 1], "points": [[0, 0, "bus"], [1, 0, "bus"]], "weights": [1, -1]}
    for method, more in ("grid", {}), ("boundary", {"boundary": halves}):
        sweep = {"scenario": HOSTILE, "method": method, "parameters": parameters, **more}
        write_report(tmp_path, campaign_document(*rows, mode="cases", sweeps=[sweep]))
        page = visit(tmp_path / "report.html")
        expect(page.locator(".tests td")).to_have_text([HOSTILE, "-", "12", "8", "4", "36 / 36", "4", "6"])
        page.select_option("select[name=Across]", "x")
        page.select_option("select[name=Up]", HOSTILE)

        def across(selector, page=page):
            return page.locator(selector).evaluate("path => path.getBBox().x")

        if method == "boundary":
            dots = sorted({float(dot.get_attribute("cx")) for dot in page.locator("#sweep circle").all()})
            assert across("#sweep path.stack") == pytest.approx((dots[0] + dots[1]) / 2, abs=1)
            continue
        expect(page.locator("#sweep text.speed")).to_have_text(["36", "36"])
        assert across("#sweep path.dashed") > across("#sweep path.stack") + 100
        page.select_option("select[name=kind]", HOSTILE)
        assert across("#sweep path.dashed") == across("#sweep path.stack")
        expect(page.locator(".combinations tbody tr")).to_have_count(6)
