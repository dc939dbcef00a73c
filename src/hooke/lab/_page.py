"""The lesson's layout and controls, in marimo's elements."""

import tomllib
from collections import defaultdict
from functools import cache
from html import escape
from importlib.resources import files
from typing import Any

import marimo as mo

from hooke import plots
from hooke.estimators._summary import image_address
from hooke.lab._panels import PANELS

LANGUAGES = {"English": "en", "Русский": "ru"}
_FRAME = {"max-width": "76rem", "margin": "0 auto", "width": "100%"}


@cache
def texts(language: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / f"{language}.toml").read_text("utf-8"))


class Page:
    """One visitor's lesson. It remembers the controls across panels and languages."""

    def __init__(self) -> None:
        self._chapter = next(iter(PANELS))
        self._values: dict[str, dict[str, Any]] = defaultdict(dict)
        self._sheets: dict[str, plots.Sheet] = {}

    def framed(self, element: Any) -> Any:
        return mo.vstack([element]).style(_FRAME)

    def language_switch(self) -> Any:
        return mo.ui.radio(LANGUAGES, "English", inline=True)

    def header(self, switch: Any) -> Any:
        title = mo.Html("<b style='font-size:1.3rem'>Hooke lab</b>")
        return self.framed(mo.hstack([title, switch], align="center"))

    def chapter_picker(self, language: str) -> Any:
        titles = {
            f"{k}. {texts(language)[name]['title']}": name for k, name in enumerate(PANELS, 1)
        }
        return mo.ui.radio(titles, list(titles)[list(PANELS).index(self._chapter)], inline=True)

    def controls(self, chapter: str, language: str) -> Any:
        words, elements = texts(language)["words"], dict[str, Any]()
        for name, (values, start) in PANELS[chapter].controls.items():
            value = self._values[chapter].get(name, start)
            if isinstance(value, str):
                options = {words[option]: option for option in values}
                elements[name] = mo.ui.radio(options, words[value], inline=True, label=words[name])
            else:
                elements[name] = mo.ui.slider(
                    steps=list(values), value=value, label=words[name], show_value=True
                )
        return mo.ui.dictionary(elements)

    def question(self, chapter: str, language: str, controls: Any) -> Any:
        question = escape(texts(language)[chapter]["question"])
        heading = mo.Html(f"<h2 style='font-size:1.7rem;font-weight:600'>{question}</h2>")
        row = mo.hstack(list(controls.values()), justify="start", wrap=True, gap=1.5)
        return self.framed(mo.vstack([heading, row]))

    def answer(self, chapter: str, language: str, values: dict[str, Any]) -> Any:
        self._chapter, self._values[chapter] = chapter, values
        text = texts(language)[chapter]
        draws, numbers = PANELS[chapter].show(texts(language)["words"], **values)
        if chapter not in self._sheets:
            self._sheets[chapter] = plots.Sheet(len(draws), 11.4 / len(draws), 3.7)
        picture = image_address(self._sheets[chapter].svg(*draws))
        return self.framed(
            mo.Html(
                f"<img src='{picture}' alt='{escape(text['title'])}' style='width:100%'>"
                f"<p id='readout' data-panel='{chapter}' style='font-size:1.25rem;font-weight:600'>"
                f"{escape(text['readout'].format(**numbers))}</p>"
                f"<p style='font-size:1.15rem'>{escape(text['explanation'])}</p>"
            )
        )
