"""The lesson's panels, texts and address, without a browser."""

import itertools
from urllib.parse import parse_qsl

import numpy as np
import pytest
from matplotlib.figure import Figure

from hooke.cli import _lab
from hooke.lab._panels import PANELS
from hooke.lab._settings import Settings
from hooke.lab._texts import readout, texts


def show(panel, **changes):
    values = {name: control.start for name, control in PANELS[panel].controls.items()}
    return PANELS[panel].show(texts("en")["words"], **values | changes)


def test_both_languages_have_the_same_texts():
    english, russian = (
        {k: set(v) for k, v in texts(language).items()} for language in ("en", "ru")
    )
    assert english == russian


@pytest.mark.parametrize("panel", PANELS)
def test_data_and_marks_stay_inside_the_axes_at_every_extreme(panel):
    controls, axes = PANELS[panel].controls, Figure().subplots(3)
    ends = [
        values if isinstance(start, str) else (values[0], values[-1])
        for values, start in controls.values()
    ]
    for setting in itertools.product(*ends):
        draws, numbers = show(panel, **dict(zip(controls, setting, strict=True)))
        for language in ("en", "ru"):
            assert "nan" not in readout(language, panel, numbers)
        for ax, draw in zip(axes, draws, strict=False):
            for artist in (*ax.lines, *ax.patches):
                artist.remove()
            ax.relim()
            draw(ax)
            corners = ax.dataLim.get_points().T
            for (low, high), data in zip((ax.get_xlim(), ax.get_ylim()), corners, strict=True):
                data = data[np.isfinite(data)]
                assert np.all((low <= data) & (data <= high)), setting


def test_geometry_opens_on_a_corner_of_the_diamond():
    assert PANELS["contours"].controls["penalty"].start == "l1"
    assert show("contours")[1]["solution"].tolist() == [pytest.approx(0.95), 0]


def test_decay_names_the_balance_however_slowly_it_is_reached():
    for rate in (0.01, 0.1):
        assert readout("en", "decay", show("decay", rate=rate)[1]).endswith("settles at 1.25")


def test_the_strength_reaches_the_layered_network():
    weak, strong = (show("layers", gamma=gamma)[1]["train_error"] for gamma in (0.001, 10.0))
    assert weak < 0.01 < 0.3 < strong


def test_every_setting_survives_the_address():
    settings = Settings({"panel": "decay", "lang": "ru"})
    for panel, (_, controls) in PANELS.items():
        for name, control in controls.items():
            for value in control.values:
                settings.values[panel][name] = value
                assert vars(Settings(dict(parse_qsl(settings.query())))) == vars(settings)


@pytest.mark.parametrize("text", ["", "nan", "1e999", "0.123", "<b>", "../en", ["1", "3"]])
def test_what_the_lab_does_not_offer_falls_back_to_the_default(text):
    query = dict.fromkeys(["panel", "lang", "gamma", "degree", "decay.convention"], text)
    assert vars(Settings(query)) == vars(Settings({}))


def test_without_the_extra_it_says_how_to_install_it(hooke_command, monkeypatch):
    monkeypatch.setattr(_lab, "find_spec", lambda name: None)
    assert "pip install '.[lab]'" in hooke_command("lab").err
