"""What a visitor has chosen, and the address that brings it back."""

from collections.abc import Mapping
from urllib.parse import urlencode

from hooke.lab._panels import PANELS, Control, Value
from hooke.lab._texts import LANGUAGES


class Settings:
    """The language, the open panel, and every panel's controls.

    In the address, ``gamma`` is the open panel's strength and ``decay.gamma`` another panel's.
    Anything there that the lab does not offer is left at its default.
    """

    def __init__(self, query: Mapping[str, object]) -> None:
        self.language = str(_chosen(Control(list(LANGUAGES.values()), "en"), query.get("lang")))
        self.panel = str(_chosen(Control(list(PANELS), next(iter(PANELS))), query.get("panel")))
        self.values = {
            panel: {
                name: _chosen(control, query.get(self._key(panel, name)))
                for name, control in controls.items()
            }
            for panel, (_, controls) in PANELS.items()
        }

    def _key(self, panel: str, control: str) -> str:
        return control if panel == self.panel else f"{panel}.{control}"

    def query(self) -> str:
        """The part of the address after the question mark."""
        changed = {
            self._key(panel, name): value if isinstance(value, str) else f"{value:g}"
            for panel, values in self.values.items()
            for name, value in values.items()
            if value != PANELS[panel].controls[name].start
        }
        return urlencode({"panel": self.panel, "lang": self.language} | changed)


def _chosen(control: Control, text: object) -> Value:
    try:
        wanted = text if isinstance(control.start, str) else float(str(text))
    except ValueError:
        return control.start
    return next((value for value in control.values if value == wanted), control.start)
