"""Finished runs' scores in a checkpoint folder, and telling one search's from another's."""

import hashlib
import json
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hooke import _storage as storage
from hooke.search import Job, Score, Split
from hooke.torch._data import Source, map_tensors
from hooke.torch._recipe import Recipe, seeded
from hooke.torch._sampling import in_batches
from hooke.torch._selection import as_groups, select
from hooke.torch._springs import lay_out

_OUTCOME_TOLERANCE = 1e-4
"""A GPU does not repeat its sums exactly."""


@dataclass(frozen=True)
class Records:
    """A score is reused only if the search has the same `name` and the same `outcome`."""

    folder: Path
    name: str
    """A hash of all that can be read exactly: data, splits, starting weights, schedule, penalty."""
    outcome: Sequence[float]
    """The losses of a few steps. Functions have no stable name, but what they compute does."""

    def save(self, job: Job, score: Score) -> None:
        rows = None if score.rows is None else score.rows.tolist()
        record = {"outcome": list(self.outcome), "score": list(score[:4]), "rows": rows}
        self.folder.mkdir(parents=True, exist_ok=True)
        with storage.replacing(self._path(job)) as file:
            file.write(json.dumps(record).encode())

    def recall(self, job: Job) -> Score | None:
        if not self._path(job).exists():
            return None
        try:
            record = json.loads(self._path(job).read_bytes())
            same = np.allclose(
                record["outcome"], self.outcome, _OUTCOME_TOLERANCE, 0, equal_nan=True
            )
            score = Score(*record["score"])._replace(
                rows=record["rows"] and np.array(record["rows"])
            )
        except ValueError, KeyError, TypeError:
            return None  # a damaged record only costs its run
        return score if same else None

    def _path(self, job: Job) -> Path:
        return self.folder / f"{self.name}-{job.split}-{float(job.gamma)!r}.json"


def search_name(
    recipe: Recipe, source: Source, held_out: Source, splits: Sequence[Split], is_automatic: bool
) -> str:
    """An automatic search ends some runs early, so its scores do not serve a given grid."""
    digest = hashlib.sha256(repr((recipe.epochs, recipe.seed, is_automatic)).encode())
    with seeded(recipe.seed, recipe.device), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
        for facts in (
            _training_facts(recipe, source, splits),
            _data_facts(source, held_out, splits),
        ):
            for fact in facts:
                digest.update(repr(map_tensors(_hashed, fact)).encode())
    return digest.hexdigest()[:16]


def _training_facts(recipe: Recipe, source: Source, splits: Sequence[Split]) -> Iterator[Any]:
    module = recipe.module()
    yield repr(module), list(module.parameters()), list(module.buffers())
    if isinstance(recipe.loss, nn.Module):
        settings = {k: v for k, v in vars(recipe.loss).items() if isinstance(v, str | float | int)}
        yield repr(recipe.loss), settings, recipe.loss.state_dict()
    infos = select(module, **recipe.selection)
    yield [(info.name, info.factor, info.role) for info in infos]
    for target in lay_out(infos, recipe.penalty) if recipe.penalty else ():
        # A penalty's values at some weights stand for its kind and its parameters.
        yield target.name, f"{target.value():.6g}", target.spring
    # The whole schedule, with no training: two schedulers may part only late.
    optimizer = recipe.optimizer(as_groups(infos, 1.0))
    n_steps = recipe.epochs * source.n_batches(splits[0].train)
    scheduler = recipe.scheduler(optimizer, n_steps)
    yield type(optimizer).__name__, n_steps
    for _ in range(n_steps if scheduler else 1):
        yield [{**group, "params": None} for group in optimizer.param_groups]
        if scheduler:
            scheduler.step()


def _data_facts(source: Source, held_out: Source, splits: Sequence[Split]) -> Iterator[Any]:
    yield [[torch.tensor(rows) for rows in split] for split in splits]
    first_epoch = next(source.sampling.epochs(source.usable, 1.0, 0))
    yield [torch.tensor(rows) for rows in first_epoch]
    for data in dict.fromkeys([source, held_out]):
        yield from data.fetch(in_batches(data.usable, data.sampling.batch_size))


def _hashed(tensor: Tensor) -> str:
    values = tensor.detach().to_dense().cpu().contiguous().flatten()
    contents = hashlib.sha256(values.view(torch.uint8).numpy().data).hexdigest()
    return f"{tensor.dtype} {tuple(tensor.shape)} {contents}"
