"""Fine-tune a pretrained transformer on few examples, pulled towards its own weights.

The task is to tell from a function's one-line description whether it belongs to the networking or
the file-handling part of Python's standard library.

python examples/fine_tune.py [MODEL NAME OR FOLDER]
"""

import copy
import importlib
import inspect
import random
import sys
from functools import partial

import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import hooke.torch

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TOPICS = [
    "ftplib http.client http.server imaplib ipaddress poplib smtplib ssl urllib.request",
    "bz2 filecmp glob gzip lzma os.path pathlib shutil tarfile tempfile zipfile",
]
N_TRAIN, N_VALIDATION, N_TOKENS = 48, 96, 12
EPOCHS, BATCH_SIZE, OPTIMIZER = 5, 8, partial(torch.optim.Adam, lr=1e-3)


def descriptions(topic):
    """The first line of each docstring of these modules' functions and methods."""
    found = set()
    for module in map(importlib.import_module, topic.split()):
        for owner in [module, *filter(inspect.isclass, vars(module).values())]:
            for function in filter(inspect.isfunction, vars(owner).values()):
                if function.__doc__ and function.__module__ == module.__name__:
                    found.add(function.__doc__.strip().splitlines()[0])
    return found


def task(name=MODEL, seed=0):
    """The classifier to start from, and (tokens, mask, labels) to train, validate and test on."""
    network, files = map(descriptions, TOPICS)
    rows = sorted((text, int(text in files)) for text in network ^ files)
    random.Random(seed).shuffle(rows)
    texts, labels = zip(*rows, strict=True)
    tokenizer = AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(list(texts), padding=True, truncation=True, max_length=N_TOKENS)
    columns = [torch.tensor(c) for c in (tokens["input_ids"], tokens["attention_mask"], labels)]
    torch.manual_seed(seed)
    classifier = AutoModelForSequenceClassification.from_pretrained(name, num_labels=2)
    # Training only the last two layers and the head keeps this quick on a CPU.
    classifier.base_model.embeddings.requires_grad_(False)
    classifier.base_model.encoder.layer[:-2].requires_grad_(False)
    cuts = [N_TRAIN, N_TRAIN + N_VALIDATION]
    return classifier, *zip(*(column.tensor_split(cuts) for column in columns), strict=True)


def step(model, batch):
    tokens, mask, labels = batch
    return model(input_ids=tokens, attention_mask=mask).logits, labels


def tune(classifier, train, validation, **settings):
    return hooke.torch.tune(
        lambda: copy.deepcopy(classifier),
        train,
        cross_entropy,
        OPTIMIZER,
        EPOCHS,
        BATCH_SIZE,
        validation=validation,
        step=step,
        # The body is pulled to these weights. The fresh head is not among them, so it goes to zero.
        penalty=hooke.GaussianPrior(classifier.base_model),
        **settings,
    )


if __name__ == "__main__":
    classifier, train, validation, test = task(*sys.argv[1:2])
    tuned = tune(classifier, train, validation)
    best, unpenalised = tuned.search.error, tuned.search.validation_error[0]
    with torch.no_grad():
        test_loss = cross_entropy(*step(tuned.model.cpu(), test))
    print(tuned)
    print(f"Validation loss {best:.3f}, and {unpenalised:.3f} with no penalty.")
    print(f"Test loss {test_loss:.3f}.")
