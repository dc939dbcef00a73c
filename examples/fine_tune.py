"""Fine-tune a pretrained transformer, pulled towards its own weights and not towards zero.

python examples/fine_tune.py [MODEL NAME OR FOLDER]
"""

import copy
import sys
from itertools import product

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import hooke.torch

name = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"
tokenizer = AutoTokenizer.from_pretrained(name)
classifier = AutoModelForSequenceClassification.from_pretrained(name, num_labels=2)


def reviews(bad_words, good_words):
    """Made-up sentences, each with 0 for a complaint or 1 for praise."""
    words = [(word, label) for label, some in enumerate([bad_words, good_words]) for word in some]
    things = ["food", "room", "film", "service"]
    return [(f"The {thing} was {word}.", label) for thing, (word, label) in product(things, words)]


def collate(rows):
    texts, labels = zip(*rows, strict=True)
    return {
        **tokenizer(list(texts), padding=True, return_tensors="pt"),
        "labels": torch.tensor(labels),
    }


tuned = hooke.torch.tune(
    lambda: copy.deepcopy(classifier),
    reviews(["awful", "dull", "poor", "nasty"], ["great", "lovely", "superb", "fine"]),
    validation=reviews(["dreadful", "boring"], ["wonderful", "pleasant"]),
    collate_fn=collate,
    step=lambda model, batch: model(**batch).loss,
    optimizer=lambda groups: torch.optim.Adam(groups, lr=2e-4),
    # The body is pulled to these weights. The fresh head is not among them, so it goes to zero.
    penalty=hooke.GaussianPrior(classifier.base_model),
    epochs=4,
    batch_size=8,
)
print(tuned)
best, unpenalised = tuned.search.error, tuned.search.validation_error[0]
print(f"Validation loss {best:.3f}; with no penalty {unpenalised:.3f}")
