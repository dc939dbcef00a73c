"""DataLoaders, and the validation error over all rows."""

from collections import Counter
from functools import partial

import pytest
import torch
from torch import nn, optim
from torch.nn.functional import cross_entropy, one_hot
from torch.utils import data

from hooke.torch import _validation
from tests.torch.modules import classes, mlp
from tests.torch.test_tune import HOLD_OUT, tune

pytestmark = pytest.mark.filterwarnings("ignore::hooke.HookeWarning")
WEIGHTS = torch.tensor([1.0, 9.0, 1.0])
LOSSES = {
    "ignored": cross_entropy,
    "weighted": partial(cross_entropy, weight=WEIGHTS),
    "sum": partial(cross_entropy, weight=WEIGHTS, reduction="sum"),
    "root": lambda outputs, labels: (outputs - one_hot(labels.clamp(0), 3)).square().mean().sqrt(),
}


@pytest.mark.parametrize("is_large", [False, True], ids=["one pass", "many passes"])
@pytest.mark.parametrize("gives_loss", [False, True], ids=["outputs", "loss"])
@pytest.mark.parametrize("name", LOSSES)
def test_the_validation_error_is_the_loss_on_all_rows(name, gives_loss, is_large, monkeypatch):
    if is_large:
        monkeypatch.setattr(_validation, "_PASS_BYTES", 1)
    loss, (inputs, labels) = LOSSES[name], classes(70)
    labels[:20] = labels[30::3] = -100
    step = (lambda module, batch: loss(module(batch[0]), batch[1])) if gives_loss else None
    found = tune(
        mlp, classes(), loss=loss, step=step, validation=(inputs, labels), strengths=[0.1],
        batch_size=16, epochs=1, device="cpu",
    )  # fmt: skip
    # An unknown reduction over many passes, with only each pass's loss in sight, is averaged.
    tolerance = 0.05 if name == "root" and gives_loss and is_large else 1e-5
    assert found.search.error == pytest.approx(loss(found.model(inputs), labels).item(), tolerance)
    assert 0 < found.search.standard_error[0] < found.search.error


def test_a_training_batch_of_ignored_labels_is_not_divergence():
    inputs, labels = classes()
    labels[8:60] = -100
    found = tune(mlp, (inputs, labels), cv=HOLD_OUT, batch_size=4, strengths=[0.1], epochs=3)
    assert found.search.error < 0.69


class Numbered(data.Dataset):
    def __len__(self):
        return 96

    def __getitem__(self, row):
        return row


def batches_seen(cv=HOLD_OUT, **settings):
    """The last epoch of the refit's batches, all others' training rows, and the validation rows."""
    (inputs, labels), runs, validated = classes(), [], set()

    def make():
        runs.append([])
        return mlp()

    def step(module, batch):
        rows = batch["rows"]
        runs[-1].append(rows) if module.training else validated.update(rows)
        return module(inputs[rows]), labels[rows]

    loader = data.DataLoader(Numbered(), collate_fn=lambda rows: {"rows": rows}, **settings)
    tune(
        make, loader, step=step, cv=cv, batch_size=None, strengths=[0.1], epochs=2, device="cpu",
        scheduler=lambda optimizer, n_steps: optim.lr_scheduler.OneCycleLR(optimizer, 0.1, n_steps),
    )  # fmt: skip
    *_, fold, refit = runs
    return fold, refit, validated


def rows_of(batches):
    return [row for batch in batches for row in batch]


def test_a_loaders_batch_size_order_and_last_batch_are_kept():
    fold, refit, _ = batches_seen(batch_size=10)
    assert rows_of(fold) == [*range(64)] * 2
    assert refit == [[*range(96)][k : k + 10] for k in range(0, 96, 10)] * 2
    fold, refit, _ = batches_seen(batch_size=10, shuffle=True, drop_last=True)
    assert [len(batch) for batch in fold + refit] == [10] * (12 + 18)
    assert sorted(fold[0]) != fold[0] != fold[6]


def test_rows_that_a_sampler_leaves_out_are_never_seen():
    sampler = data.SubsetRandomSampler(range(0, 96, 2), torch.Generator().manual_seed(0))
    state = sampler.generator.get_state()
    fold, refit, validated = batches_seen(None, batch_size=8, sampler=sampler)
    assert Counter(rows_of(refit)) == dict.fromkeys(range(0, 96, 2), 2)
    assert not any(row % 2 for row in [*rows_of(fold), *validated])
    assert torch.equal(sampler.generator.get_state(), state)


def test_a_weighted_sampler_keeps_its_weights_within_a_fold():
    sampler = data.WeightedRandomSampler([9.0, 1.0] * 48, 300)
    fold, refit, _ = batches_seen(batch_size=20, sampler=sampler)
    assert (len(rows_of(fold)), len(rows_of(refit))) == (400, 600)
    assert max(rows_of(fold)) < 64
    assert sum(row % 2 for row in rows_of(fold)) / 400 == pytest.approx(0.1, abs=0.05)


def test_a_batch_sampler_keeps_its_batches_less_the_held_out_rows():
    buckets = [[*range(k, 96, 6)] for k in range(6)]
    fold, refit, _ = batches_seen(batch_sampler=buckets)
    assert refit == buckets * 2
    assert fold == [[row for row in bucket if row < 64] for bucket in buckets] * 2


def test_loaders_give_the_same_search_as_their_tensors():
    rows, held_out = classes(), classes(40)
    common = {"strengths": [0.1], "epochs": 1, "device": "cpu"}
    expected = tune(mlp, rows, validation=held_out, batch_size=12, **common).search.error
    subset = data.Subset(
        data.TensorDataset(*map(torch.cat, zip(rows, held_out, strict=True))), range(96)
    )
    for examples, workers in ((subset, 0), (list(zip(*rows, strict=True)), 1)):
        loader = data.DataLoader(examples, 12, shuffle=True, num_workers=workers)
        validation = data.DataLoader(data.TensorDataset(*held_out), 7)
        found = tune(mlp, loader, validation=validation, batch_size=None, **common)
        assert found.search.error == pytest.approx(expected)


def test_a_validation_loader_does_not_get_the_training_loaders_augmentation():
    def with_noise(rows):
        inputs, labels = data.default_collate(rows)
        return inputs + torch.randn_like(inputs), labels

    inputs, labels = classes(40)
    loader = data.DataLoader(data.TensorDataset(*classes()), 16, collate_fn=with_noise)
    validation = data.DataLoader(data.TensorDataset(inputs, labels), 16)
    found = tune(mlp, loader, validation=validation, strengths=[0.1], device="cpu")
    expected = cross_entropy(found.model(inputs), labels).item()
    assert found.search.error == pytest.approx(expected, rel=1e-4)


def test_a_loader_whose_rows_cannot_be_held_out_is_refused():
    class Stream(data.IterableDataset):
        def __iter__(self):
            return iter(())

    with pytest.raises(ValueError, match="fetched by number"):
        tune(nn.Identity, data.DataLoader(Stream()))
    with pytest.raises(ValueError, match="needs a batch_size"):
        tune(nn.Identity, data.DataLoader([classes()], batch_size=None))
