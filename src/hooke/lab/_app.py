"""The marimo app. A cell runs again whenever a control that it is given changes."""

from typing import Any

import marimo

app = marimo.App(width="full", app_title="Hooke lab")


@app.cell
def _() -> Any:
    from hooke.lab._page import Page

    page = Page()
    language = page.language_switch()
    page.header(language)
    return language, page


@app.cell
def _(language: Any, page: Any) -> Any:
    chapter = page.chapter_picker(language.value)
    page.framed(chapter)
    return (chapter,)


@app.cell
def _(chapter: Any, language: Any, page: Any) -> Any:
    controls = page.controls(chapter.value, language.value)
    page.question(chapter.value, language.value, controls)
    return (controls,)


@app.cell
def _(chapter: Any, controls: Any, language: Any, page: Any) -> Any:
    page.answer(chapter.value, language.value, controls.value)
