import html
import json
import re
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture
def report(hooke_command):
    """Fits a frame's column y, and gives the JSON and the report's text."""

    def report(frame, options=""):
        frame.to_csv("table.csv", index=False)
        result = hooke_command("fit", "table.csv", "--target", "y", "--json", *options.split())
        assert result.code == 0, result.err
        said = json.loads(result.out, parse_constant=pytest.fail)
        page = Path(said["report_file"]).read_text("utf-8")
        text = html.unescape(re.sub(r"<style>.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL))
        return SimpleNamespace(**said, page=page, text=" ".join(text.split()))

    return report
