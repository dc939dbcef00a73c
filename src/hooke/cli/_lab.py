"""``hooke lab``."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option


def lab(
    port: Annotated[
        int | None, Option(metavar="N", min=1, max=65535, help="By default, a free one.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the lesson in a browser.")] = True,
) -> None:
    """Open an interactive lesson on why weight decay works."""
    if find_spec("marimo") is None:
        raise ImportError(
            "The lab needs Hooke's 'lab' extra (hooke[lab]). In Hooke's folder, run: "
            "pip install '.[lab]'"
        )
    from hooke.lab._server import serve

    serve(port, browser)
