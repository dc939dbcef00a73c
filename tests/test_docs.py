"""Every example in the manual runs, and every public name is in it."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

import hooke

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, hooke_command):
    text, names = page.read_text("utf-8"), {"__name__": __name__}
    if "import hooke.torch" in text:
        pytest.importorskip("torch")
    shutil.copytree(ROOT / "examples", "examples")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        for line in re.findall(r"^hooke (.*)", block * (language == "sh"), re.MULTILINE):
            result = hooke_command(*shlex.split(line, comments=True))
            assert result.code == 0, result.err
    pyplot.close("all")
    for target in re.findall(r"\]\(([^)#:]+)[#)]", text):
        assert (page.parent / target).exists(), target


def test_every_public_name_is_documented():
    text = " ".join(page.read_text("utf-8") for page in PAGES)
    names = [*hooke.__all__, *hooke.plots.__all__, *hooke.theory.__all__]
    names += [*hooke.MLPRegressor().get_params(), *hooke.LinearRegressor().get_params()]
    assert not [name for name in names if not re.search(rf"[`.]{name}\b", text)]
