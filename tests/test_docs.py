"""Every example in the manual runs, and every public name is in it."""

import re
import runpy
import shlex
import shutil
import sys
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


def test_the_cnn_example():
    pytest.importorskip("torch")
    found = runpy.run_path(ROOT / "examples/cnn.py")
    assert found["accuracy"] > 0.88
    assert found["handle"].zeros()["0.weight"] > 0


def test_the_fine_tuning_example_on_a_tiny_local_model(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] the was awful great"
    transformers.BertTokenizer({word: k for k, word in enumerate(words.split())}).save_pretrained(
        tmp_path
    )
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    transformers.BertModel(transformers.BertConfig(vocab_size=9, **sizes)).save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", str(tmp_path)])
    assert runpy.run_path(ROOT / "examples/fine_tune.py")["tuned"].search.error < 0.75
