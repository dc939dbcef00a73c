"""The lesson: its experiments, its texts, and the real app in a browser."""

import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from hooke import experiments, theory
from hooke.cli import _lab

# For each panel: the slider to move one notch up, and the number that must then be shown.
MOVES = {
    "polynomial": (0, lambda: experiments.fit_polynomial(3e-6).validation_error),
    "variance": (0, lambda: experiments.bias_and_variance(3e-5).variance),
    "neuron": (1, lambda: experiments.small_network(3e-4).train_error),
    "decay": (1, lambda: theory.decay_factor(0.1, 0.03)),
    "springs": (0, lambda: theory.one_weight_estimate(2, 8, 4)),
    "contours": (0, lambda: experiments.two_weights("l2", 1.5).budget),
    "paths": (0, lambda: (experiments.sparse_fit("l1", 30.0) == 0).sum()),
    "choosing": (0, lambda: 2),
    "stopping": (0, lambda: theory.early_stopping_gamma(0.01, 300)),
    "layers": (0, lambda: experiments.penalised_bias(10.0).shift),
}


def test_training_error_only_rises_and_validation_error_is_a_valley():
    search = experiments.error_curves()
    assert (np.diff(search.train_error) > 0).all()
    assert search.error < 0.7 * search.validation_error[[0, -1]].min()
    x, t = experiments.sample()
    expected = Ridge(0.01).fit(np.vander(x, 10, increasing=True)[:, 1:], t).coef_
    np.testing.assert_allclose(experiments.fit_polynomial(0.01).coefficients, expected)
    assert (
        experiments.choose_gamma(True).gamma
        == experiments.GAMMAS[0]
        < experiments.choose_gamma().gamma
    )


@pytest.mark.parametrize("shape", ["l2", "prior", "l1"])
def test_a_penalty_equals_a_budget(shape):
    assert experiments.two_weights(shape, 1.5).multiplier == pytest.approx(1.5)


def test_every_panel_draws_at_the_ends_of_its_controls_in_both_languages():
    pytest.importorskip("marimo")
    from hooke import plots
    from hooke.lab._page import texts
    from hooke.lab._panels import PANELS

    assert {k: set(v) for k, v in texts("en").items()} == {
        k: set(v) for k, v in texts("ru").items()
    }
    for name, panel in PANELS.items():
        for language, end in (("en", 0), ("ru", -1)):
            values = {control: choices[end] for control, (choices, _) in panel.controls.items()}
            draws, numbers = panel.show(texts(language)["words"], **values)
            assert "nan" not in texts(language)[name]["readout"].format(**numbers)
            assert plots.svg(*draws).endswith("</svg>\n")


def test_without_the_extra_it_says_how_to_install_it(hooke_command, monkeypatch):
    monkeypatch.setattr(_lab, "find_spec", lambda name: None)
    assert "pip install '.[lab]'" in hooke_command("lab").err


@pytest.fixture
def address():
    pytest.importorskip("marimo")
    command = [sys.executable, "-m", "hooke", "lab", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        server.send_signal(signal.SIGINT)
        try:
            server.wait(10)
        finally:
            server.kill()


def test_each_panel_answers_its_control_in_a_browser(browser, address):
    from playwright.sync_api import expect

    page, problems = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request", lambda r: r.url.startswith((address, "data:", "blob:")) or problems.append(r.url)
    )
    page.goto(address)
    for number, (name, (slider, expected)) in enumerate(MOVES.items(), start=1):
        page.get_by_text(re.compile(rf"^{number}\. \w")).first.click()
        readout = page.locator(f"#readout[data-panel={name}]")
        before = readout.inner_text()
        page.get_by_role("slider").nth(slider).press("ArrowRight")
        expect(readout).not_to_have_text(before, timeout=30_000)
        assert f"{expected():.3g}" in readout.inner_text(), name
    page.get_by_text("Русский").click()
    expect(readout).to_contain_text(f"средний прогноз на {expected():.3g}", timeout=30_000)
    assert not problems
