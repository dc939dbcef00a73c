"""The lesson's words in each language, and its one style of number."""

import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from string import Formatter
from typing import Any

from hooke.plots._labels import number

LANGUAGES = {"English": "en", "Русский": "ru"}


@cache
def texts(language: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / f"{language}.toml").read_text("utf-8"))


class _Numbers(Formatter):
    """Writes numbers as the plots do. In a text, ``{factor:6}`` asks for six digits."""

    def format_field(self, value: Any, format_spec: str) -> str:
        return number(value, int(format_spec)) if format_spec else number(value)


def readout(language: str, panel: str, numbers: Mapping[str, Any]) -> str:
    """The panel's numbers in words. A panel that goes by steps has a sentence for each."""
    text = texts(language)[panel]
    step = text["steps"][numbers["step"] - 1] + "\n" if "steps" in text else ""
    return _Numbers().format(step + text["readout"], **numbers)
