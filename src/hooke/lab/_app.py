# /// script
# [tool.marimo.display]
# theme = "system"
# ///
"""The marimo app. A cell runs again whenever a control that it is given changes."""

from typing import Any

import marimo

app = marimo.App(
    width="full", app_title="Hooke lab", css_file="page.css", html_head_file="head.html"
)


@app.cell
def _() -> Any:
    from hooke.lab._page import Page

    page = Page()
    language = page.language_switch()
    page.header(language)
    return language, page


@app.cell
def _(language: Any, page: Any) -> Any:
    panel = page.panel_list(language.value)
    page.navigation(panel)
    return (panel,)


@app.cell
def _(language: Any, page: Any, panel: Any) -> Any:
    controls = page.controls(panel.value, language.value)
    return (controls,)


@app.cell
def _(controls: Any, language: Any, page: Any, panel: Any) -> Any:
    page.question(panel.value, language.value, controls)


@app.cell
def _(controls: Any, language: Any, page: Any, panel: Any) -> Any:
    page.answer(panel.value, language.value, controls)
