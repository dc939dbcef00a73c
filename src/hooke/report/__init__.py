"""The HTML report: one file that works offline."""

from hooke.report._page import render

__all__ = ["render"]
