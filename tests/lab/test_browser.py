"""The real app in Chromium."""

import re
import signal
import subprocess
import sys
from urllib.parse import urlencode

import pytest

from hooke import experiments, theory
from hooke.lab._panels import PANELS
from hooke.plots._labels import number
from tests import pages

pytest.importorskip("marimo")
expect = pytest.importorskip("playwright.sync_api").expect
PATIENCE = 30_000  # milliseconds

# For each panel: the slider to move one notch up, and the number that must then be shown.
MOVES = {
    "polynomial": (0, lambda: experiments.fit_polynomial(3e-6).validation_error),
    "variance": (0, lambda: experiments.bias_and_variance(3e-5).variance),
    "neuron": (1, lambda: experiments.small_network(3e-4).train_error),
    "decay": (1, lambda: theory.decay_factor(0.1, 0.03)),
    "springs": (0, lambda: theory.one_weight_estimate(2, 8, 4)),
    "contours": (0, lambda: experiments.two_weights("l1", 3, 0.25).budget),
    "paths": (0, lambda: (experiments.sparse_fit("l1", 30.0) == 0).sum()),
    "choosing": (0, lambda: 2),
    "stopping": (0, lambda: theory.early_stopping_gamma(0.01, 300)),
    "layers": (0, lambda: experiments.layered_network(1, 1.0).train_error),
    "priors": (0, lambda: experiments.compare_priors(3).errors["sparse"]),
}


@pytest.fixture(scope="module")
def address():
    command = [sys.executable, "-m", "hooke", "lab", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        server.send_signal(signal.SIGINT)
        try:
            server.wait(10)
        finally:
            server.kill()


@pytest.fixture(scope="module")
def tab(browser, address):
    """Shared, so that marimo's scripts load once. It must log no error and call no other host."""
    page, errors = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda r: r.url.startswith((address, "data:", "blob:")) or errors.append(r))
    yield page
    assert not errors


def readout_of(page, panel):
    readout = page.locator(f"#readout[data-panel={panel}]")
    readout.wait_for(timeout=PATIENCE)
    return readout


def open_panel(page, panel):
    page.get_by_role("radio", name=re.compile(rf"^{list(PANELS).index(panel) + 1}\. ")).click()
    return readout_of(page, panel)


def check_on_both_screens(page, panel):
    for screen in pages.SCREENS.values():
        page.set_viewport_size(screen)
        assert pages.problems(page) == [], (panel, screen)
        if screen == pages.SCREENS["laptop"]:
            expect(page.locator("#answer")).to_be_in_viewport(ratio=1)


def test_each_panel_answers_its_control_and_reads_well_in_english(tab, address):
    tab.goto(address)
    assert list(MOVES) == list(PANELS)
    for panel, (slider, expected) in MOVES.items():
        readout = open_panel(tab, panel)
        before = readout.text_content()
        tab.get_by_role("slider").nth(slider).press("ArrowRight")
        expect(readout).not_to_have_text(before, timeout=PATIENCE)
        assert number(expected()) in readout.inner_text(), panel
        check_on_both_screens(tab, panel)


def test_each_panel_reads_well_in_russian_at_the_far_end_of_its_controls(tab, address):
    ends = {
        f"{panel}.{name}".removeprefix("polynomial."): control.values[-1]
        for panel, (_, controls) in PANELS.items()
        for name, control in controls.items()
    }
    tab.goto(f"{address}/?{urlencode(ends | {'lang': 'ru'})}")
    for panel in PANELS:
        tab.set_viewport_size(pages.SCREENS["phone"])
        open_panel(tab, panel)
        check_on_both_screens(tab, panel)


def test_keys_go_the_right_way_and_a_reload_keeps_everything(tab, address):
    tab.set_viewport_size(pages.SCREENS["phone"])
    tab.goto(f"{address}/?panel=springs")
    tab.get_by_role("radio", name="5.").focus()
    keys = {"Right": "contours", "Down": "paths", "Left": "contours", "Up": "springs"}
    for key, panel in keys.items():
        tab.keyboard.press(f"Arrow{key}")
        readout = readout_of(tab, panel)

    tab.get_by_role("slider").first.hover()
    tab.get_by_role("slider").first.focus()
    for rows in ("8", "16"):  # the slider keeps the focus while its value is redrawn
        tab.keyboard.press("ArrowRight")
        expect(tab.locator("output").first).to_have_text(rows, timeout=PATIENCE)
    expect(tab.get_by_role("tooltip")).to_have_count(0)
    tab.get_by_text("Русский").click()
    expect(readout).to_contain_text("оценка 1.6", timeout=PATIENCE)
    assert tab.url == f"{address}/?panel=springs&lang=ru&rows=16"

    tab.reload()
    expect(readout).to_contain_text("оценка 1.6", timeout=PATIENCE)
    expect(tab.locator("html")).to_have_attribute("lang", "ru")
