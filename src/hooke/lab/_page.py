"""The lesson's layout and controls, in marimo's elements. page.css arranges them."""

from functools import cache
from html import escape
from typing import Any

import marimo as mo

from hooke import plots
from hooke.estimators._summary import image_address
from hooke.lab._panels import PANELS, Value
from hooke.lab._settings import Settings
from hooke.lab._texts import LANGUAGES, readout, texts
from hooke.plots._labels import number

_PLOT_INCHES = 3.8, 3.4  # narrow enough that its text is legible when it fills a small phone


@cache
def sheet(panel: str, place: int) -> plots.Sheet:
    """Each plot is a picture of its own, so that the page can stack them."""
    return plots.Sheet(1, *_PLOT_INCHES, legend_lines=2)


class Page:
    """One visitor's lesson. It remembers the controls across panels and languages."""

    def __init__(self) -> None:
        self._settings = Settings(mo.query_params().to_dict())

    def language_switch(self) -> mo.ui.radio:
        return _radio(LANGUAGES, self._settings.language)

    def header(self, switch: mo.ui.radio) -> mo.Html:
        return mo.Html(f"<header class='lab'>{_heading('Hooke lab', 1)}{switch}</header>")

    def panel_list(self, language: str) -> mo.ui.radio:
        titles = {
            f"{k}. {texts(language)[name]['title']}": name for k, name in enumerate(PANELS, 1)
        }
        return _radio(titles, self._settings.panel)

    def navigation(self, panel_list: mo.ui.radio) -> mo.Html:
        return mo.Html(f"<nav class='lab'>{panel_list}</nav>")

    def controls(self, panel: str, language: str) -> mo.ui.dictionary:
        """A slider's value is a position in its control's list of values."""
        words, elements = texts(language)["words"], dict[str, Any]()
        for name, (values, _) in PANELS[panel].controls.items():
            value = self._settings.values[panel][name]
            if isinstance(value, str):
                options = {words[option]: str(option) for option in values}
                elements[name] = _radio(options, value, words[name])
            else:
                elements[name] = mo.ui.slider(
                    0,
                    len(values) - 1,
                    value=values.index(value),
                    label=words[name],
                    full_width=True,
                )
        return mo.ui.dictionary(elements)

    def question(self, panel: str, language: str, controls: mo.ui.dictionary) -> mo.Html:
        row = "".join(
            f"<div>{controls[name]}</div>"
            if isinstance(value, str)
            else f"<div class='slider'>{controls[name]}<output>{number(value)}</output></div>"
            for name, value in _values(panel, controls).items()
        )
        return mo.Html(
            f"<section class='lab'>{_heading(texts(language)[panel]['question'], 2)}"
            f"<div class='controls'>{row}</div></section>"
        )

    def answer(self, panel: str, language: str, controls: mo.ui.dictionary) -> mo.Html:
        settings, text, values = self._settings, texts(language)[panel], _values(panel, controls)
        settings.language, settings.panel, settings.values[panel] = language, panel, values
        draws, numbers = PANELS[panel].show(texts(language)["words"], **values)
        pictures = "".join(
            f"<img src='{image_address(sheet(panel, k).svg(draw))}' alt='{escape(description)}'>"
            for k, (draw, description) in enumerate(zip(draws, text["plots"], strict=True))
        )
        # head.html copies the language and the query to the page and its address.
        return mo.Html(
            f"<section id='answer' class='lab' lang='{language}' "
            f"data-query='{escape(settings.query())}'>{pictures}<div class='words'>"
            f"<p id='readout' data-panel='{panel}' aria-live='polite'>"
            f"{escape(readout(language, panel, numbers))}</p>"
            f"<p>{escape(text['explanation'])}</p></div></section>"
        )


def _heading(text: str, level: int) -> str:
    """Not <h1> or <h2>, for which marimo floats an outline over the page."""
    return f"<div role='heading' aria-level='{level}'>{escape(text)}</div>"


def _radio(options: dict[str, str], value: str, label: str = "") -> mo.ui.radio:
    title = next(title for title, option in options.items() if option == value)
    return mo.ui.radio(options, title, label=label)


def _values(panel: str, controls: mo.ui.dictionary) -> dict[str, Value]:
    return {
        name: value if isinstance(value, str) else PANELS[panel].controls[name].values[value]
        for name, value in dict[str, Any](controls.value).items()
    }
