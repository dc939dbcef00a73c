"""The part of a fitted model that predicts. It loads in a fraction of scikit-learn's time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from hooke._common import Floats, Mask, row_blocks
from hooke._likelihoods import Deviance, Loss
from hooke.linear._prior import Whitening
from hooke.network._forward import Network, Units
from hooke.search import Workers
from hooke.tables._encoding import Encoding

_MANY_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class WeightPath:
    """The model at each strength of a search."""

    gammas: Floats
    weights: Floats
    """Shape (strengths, inputs): an input's standardised weight, or the norm of its weights."""
    zeros: Floats
    """The share of the weights that are exactly zero."""
    effective_parameters: Floats


@dataclass(frozen=True, eq=False)
class Standardization:
    """From encoded inputs to those that the solver saw."""

    means: Floats
    spreads: Floats
    center: Floats
    scale: Floats
    whitening: Whitening

    def fill(self, encoded: Any) -> Any:
        if sparse.issparse(encoded):
            return self.fill(encoded.toarray()) if np.isnan(encoded.data).any() else encoded
        return (
            np.where(np.isnan(encoded), self.means, encoded) if np.isnan(encoded.sum()) else encoded
        )


class Predictor(ABC):
    encoding_: Encoding
    n_jobs: int | None
    _loss: Loss
    _support: Mask

    @abstractmethod
    def _outputs(self, encoded: Any) -> Floats: ...

    def predict_encoded(self, encoded: Any) -> Floats:
        """From what `encode` gave: a column for each output, or each class's probability."""
        outputs = self._outputs(encoded)
        return self._loss.probabilities(outputs) if isinstance(self._loss, Deviance) else outputs

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)


class LinearPredictor(Predictor):
    coef_: Floats
    intercept_: Any
    _standardization: Standardization

    def _outputs(self, encoded: Any) -> Floats:
        return self._standardization.fill(encoded) @ np.atleast_2d(self.coef_).T + self.intercept_


class NetworkPredictor(Predictor):
    _networks: list[Network]
    _units: Units

    def _outputs(self, encoded: Any) -> Floats:
        # The weights are float32. Summing in float64 keeps a row's last digits from depending on
        # its neighbours, but takes twice as long.
        dtype = np.float32 if encoded.shape[0] > _MANY_ROWS else np.float64
        parts = [encoded[rows] for rows in row_blocks(encoded.shape[0], 1, 1 << 13)]
        with Workers(self.n_jobs) as workers:
            means = np.concatenate(
                workers.map(partial(NetworkPredictor._average, dtype=dtype), self, parts)
            )
        if isinstance(self._loss, Deviance):
            return self._loss.logits(means)
        return means * self._units.target_scale + self._units.target_center

    def _average(self, encoded: Any, dtype: type) -> Floats:
        """Of the networks' outputs, or for classes of their probabilities."""
        networks, means = [network.astype(dtype) for network in self._networks], []
        for block in row_blocks(encoded.shape[0], max(encoded.shape[1], 256)):
            rows = encoded[block].toarray() if sparse.issparse(encoded) else encoded[block]
            rows = self._units.inputs.transform(rows).astype(dtype, copy=False)
            outputs = [network.outputs(rows).astype(float) for network in networks]
            if isinstance(self._loss, Deviance):
                outputs = list(map(self._loss.probabilities, outputs))
            means.append(np.mean(outputs, axis=0))
        return np.concatenate(means)
