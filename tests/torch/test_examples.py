"""The scripts in examples/."""

import math
import re
import runpy
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]


def test_the_cnn_example():
    found = runpy.run_path(f"{ROOT}/examples/cnn.py")
    assert found["accuracy"] > 0.88
    assert found["handle"].zeros()["0.weight"] > 0
    assert found["small"][0].out_channels < 16


def test_the_fine_tuning_example_on_a_tiny_local_model(tmp_path, monkeypatch):
    transformers = pytest.importorskip("transformers")
    example = runpy.run_path(f"{ROOT}/examples/fine_tune.py")
    topics = [
        Counter(re.findall("[a-z]+", " ".join(example["descriptions"](topic)).lower()))
        for topic in example["TOPICS"]
    ]
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(topics[0] | topics[1])]
    transformers.BertTokenizer({w: k for k, w in enumerate(words)}).save_pretrained(tmp_path)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    model = transformers.BertModel(
        transformers.BertConfig(vocab_size=len(words), initializer_range=0.3, **sizes)
    )
    # In place of pretraining, each word's embedding says which topic uses it more.
    leanings = torch.tensor([(1 + topics[0][w]) / (1 + topics[1][w]) for w in words]).log()
    model.embeddings.word_embeddings.weight.data += leanings[:, None] * torch.randn(16)
    model.save_pretrained(tmp_path)
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", str(tmp_path)])
    found = runpy.run_path(f"{ROOT}/examples/fine_tune.py", run_name="__main__")
    assert max(found["tuned"].search.error, found["test_loss"]) < 0.95 * math.log(2)
