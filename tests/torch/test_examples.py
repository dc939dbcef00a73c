"""The scripts in examples/."""

import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_cnn_example():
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
