"""A model's error when one column's values are swapped between rows.

A column reaches a model only through its first layer. So a shuffle swaps that column's part of
the first layer's sums between rows, and nothing is encoded or multiplied a second time.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hooke._common import Floats, Indices, row_blocks
from hooke.model._fitted import FittedModel
from hooke.model._member import Member, first_layer_inputs
from hooke.model._network import ACTIVATIONS, Inputs, Network
from hooke.tables._encoding import Encoding


class Rows(NamedTuple):
    """In random order, so that the first few are a sample and any shift is a shuffle."""

    values: Any
    targets: Floats
    weights: Floats

    def first(self, count: int) -> Rows:
        return Rows(*(part[:count] for part in self))


def is_one_linear_model(model: FittedModel) -> bool:
    return len(model.members) == 1 and model.lead.features.scale is None and model.bounds is None


class Shuffler:
    """A model on some rows, with any one column shuffled."""

    def __init__(self, model: FittedModel, rows: Rows) -> None:
        self._model, self._rows, self._layers = model, rows, list[_FirstLayer]()
        values = rows.values.toarray() if sparse.issparse(rows.values) else rows.values
        inputs = {
            features: first_layer_inputs(model.encoding, features, values, np.float32)
            for features in {member.features for member in model.members}
        }
        for member in model.members:
            for network in member.networks:
                self._layers += [
                    _FirstLayer(model.encoding, member, network, inputs[member.features])
                ]
        self.predictions = self._predict([layer.sums for layer in self._layers])
        self.has_closed_form = is_one_linear_model(model) and model.likelihood.is_quadratic

    def rises(self, columns: Indices, n_swaps: int) -> Floats:
        """In the mean deviance, with about `n_swaps` swaps in each of these columns."""
        n_rows, width = len(self.predictions), max(layer.sums.shape[1] for layer in self._layers)
        shifts = np.arange(1, min(max(round(n_swaps / n_rows), 1), n_rows - 1) + 1)
        donors = (np.arange(n_rows) + shifts[:, None]) % n_rows
        return np.concatenate(
            [
                self._expected_rises(columns[block])
                if self.has_closed_form
                else self._sampled_rises(columns[block], donors)
                for block in row_blocks(len(columns), donors.size * width, 1 << 17, least=1)
            ]
        )

    def _sampled_rises(self, columns: Indices, donors: Indices) -> Floats:
        _, targets, weights = self._rows
        sums = []
        for layer in self._layers:
            parts = layer.parts(columns)
            shuffled = np.take(parts, donors, axis=1)
            shuffled += (layer.sums - parts)[:, None]
            sums.append(shuffled)
        errors = self._model.likelihood.errors
        gaps = errors(self._predict(sums), targets) - errors(self.predictions, targets)
        shares = weights * weights[donors]
        return np.einsum("csi,si->c", gaps, shares / shares.sum())

    def _expected_rises(self, columns: Indices) -> Floats:
        """Over all shuffles, squared error rises by ``2·var(part) + 2·cov(part, residual)``."""
        _, targets, weights = self._rows
        shares, parts = weights / weights.sum(), self._layers[0].parts(columns)
        parts -= np.einsum("cik,i->ck", parts, shares)[:, None]
        parts *= parts + (targets - self.predictions)
        return 2 * np.einsum("cik,i->c", parts, shares)

    def _predict(self, sums: Sequence[Floats]) -> Floats:
        total: Any = 0
        for layer, own in zip(self._layers, sums, strict=True):
            predictions, bounds = layer.predict(own), self._model.bounds
            total = total + layer.share * (
                predictions if bounds is None else predictions.clip(*bounds)
            )
        return total


class _FirstLayer:
    """One network's first sums on some rows, and each column's part in them."""

    def __init__(self, encoding: Encoding, member: Member, network: Network, inputs: Inputs):
        dtype = float if member.features.scale is None else np.float32
        self.share, self._member = member.share / len(member.networks), member
        self._network = network = network.astype(dtype)
        self.sums = inputs @ network.coefs_[0] + network.intercepts_[0]
        self._inputs, self._weights = inputs.dense, network.coefs_[0]
        self._sources = member.sources(encoding)
        looked_up = slice(encoding.n_dense, len(encoding.sources))
        self._level_weights = self._weights[looked_up]
        self._levels = dict(zip(getattr(encoding, "lookups", ()), inputs.levels.T, strict=True))
        if self._levels:
            self._weights = np.delete(self._weights, looked_up, axis=0)
            self._sources = np.delete(self._sources, looked_up)
        if len(self._sources) > encoding.n_dense:
            self._inputs = np.hstack([inputs.dense, inputs.ramps])
        self._counts = np.bincount(self._sources, minlength=encoding.n_columns)
        self._an_input = np.zeros(encoding.n_columns, int)
        self._an_input[self._sources] = np.arange(len(self._sources))

    def parts(self, columns: Indices) -> Floats:
        """Of shape (columns, rows, units)."""
        counts, lone = self._counts[columns], self._an_input[columns]
        if (counts == 1).any():
            parts = self._inputs.T[lone, :, None] * self._weights[lone, None]
        else:
            parts = np.empty((len(columns), *self.sums.shape), self.sums.dtype)
        for place in np.flatnonzero(counts != 1):
            own = self._sources == columns[place]
            parts[place] = self._inputs[:, own] @ self._weights[own]
        for column, levels in self._levels.items():
            if column in columns:
                parts[columns == column] += self._level_weights[levels] * (levels >= 0)[:, None]
        return parts

    def predict(self, sums: Floats) -> Floats:
        """From first sums, with any leading axes."""
        network, (center, scale), outputs = self._network, self._member.scaling, sums
        if not self._member.is_linear:
            later = Network(network.coefs_[1:], network.intercepts_[1:], network.activation)
            hidden = ACTIVATIONS[network.activation].value(sums.reshape(-1, sums.shape[-1]))
            outputs = later.outputs(hidden).reshape(*sums.shape[:-1], -1)
        return self._member.likelihood.predictions(outputs.astype(float) * scale + center)
