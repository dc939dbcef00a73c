"""A network's passes, for NumPy and JAX arrays alike: JAX trains it, NumPy predicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hooke._common import Array, Floats
from hooke.model._ramps import Ramps
from hooke.tables._expansion import level_indicators


class Activation(NamedTuple):
    value: Callable[[Array], Array]
    slope: Callable[[Array, Array], Array]
    """From the input and the value."""


def _tanh(z: Array) -> Array:
    return z.__array_namespace__().tanh(z)


def _silu(z: Array) -> Array:
    """z·sigmoid(z). XLA is quickest through tanh, and NumPy through exp."""
    if z.__array_namespace__() is not np:
        half = 0.5 * z
        return _tanh(half) * half + half
    value = np.negative(z)
    with np.errstate(over="ignore"):  # z / ∞ is the right limit
        value = np.exp(value, out=value)
    value += 1
    return np.divide(z, value, out=value)


def _silu_slope(z: Array, value: Array) -> Array:
    sigmoid = 0.5 + 0.5 * _tanh(0.5 * z)
    return sigmoid + value * (1 - sigmoid)


ACTIVATIONS = {
    "identity": Activation(lambda z: z, lambda z, value: 1),
    "relu": Activation(lambda z: z.__array_namespace__().maximum(z, 0), lambda z, value: value > 0),
    "tanh": Activation(_tanh, lambda z, value: 1 - value * value),
    "silu": Activation(_silu, _silu_slope),
}


def _transposed_times(rows: Array, slope: Array) -> Array:
    xp = slope.__array_namespace__()
    # XLA would compile a kernel for each transpose, and NumPy's `rows` may be sparse.
    return rows.T @ slope if xp is np else xp.tensordot(rows, slope, axes=(0, 0))


@dataclass(frozen=True, eq=False)
class Inputs:
    """Rows for a first layer, whose weights are in this order: dense inputs, levels, ramps.

    A level's weights are looked up, which gives the product with its indicator at a cost that
    does not grow with the number of levels. A layer with no weights for ramps ignores them.
    """

    dense: Array
    levels: Array
    """Shape (rows, looked-up columns): positions among `n_levels`, or −1 for none."""
    n_levels: int
    ramps: Array | None = None

    def __len__(self) -> int:
        return int(self.dense.shape[0])

    def __matmul__(self, weights: Array) -> Array:
        n_dense = self.dense.shape[1]
        total = self.dense @ weights[:n_dense]
        for levels in self.levels.T:
            total += weights[n_dense + levels] * (levels >= 0)[:, None]
        if len(weights) > n_dense + self.n_levels:
            total += self.ramps @ weights[n_dense + self.n_levels :]
        return total

    def transposed_times(self, slope: Array) -> Array:
        xp, parts = slope.__array_namespace__(), [_transposed_times(self.dense, slope)]
        if self.n_levels and xp is np:
            parts.append(self._indicators().T @ slope)
        elif self.n_levels:
            sums = xp.zeros((self.n_levels, slope.shape[1]), slope.dtype)
            added = sums.at[self.levels].add
            parts.append(added(slope[:, None], mode="drop", wrap_negative_indices=False))
        if self.ramps is not None:
            parts.append(_transposed_times(self.ramps, slope))
        return xp.concat(parts) if len(parts) > 1 else parts[0]

    def matrix(self) -> Any:
        """Every input as a column; sparse if there are levels."""
        ramps = [] if self.ramps is None else [self.ramps]
        if not self.n_levels:
            return np.hstack([self.dense, *ramps])
        parts = [sparse.csr_array(part) for part in (self.dense, self._indicators(), *ramps)]
        return sparse.hstack(parts, format="csr")

    def _indicators(self) -> Any:
        return level_indicators(self.levels, self.n_levels, self.dense.dtype)


@dataclass(frozen=True, eq=False)
class Network:
    """A fully connected network, with weights laid out as in scikit-learn.

    Attributes
    ----------
    coefs_ : list of ndarray of shape (inputs, units)
        One for each layer.
    intercepts_ : list of ndarray of shape (units,)
    activation : str
        Of the hidden layers.
    ramps : Ramps or None
        If given, the last rows of ``coefs_[0]`` read these ramps of the inputs.

    Examples
    --------
    >>> Network([np.array([[2.0]])], [np.array([1.0])], "identity").outputs(np.array([[3.0]]))
    array([[7.]])
    """

    coefs_: Sequence[Array]
    intercepts_: Sequence[Array]
    activation: str
    ramps: Ramps | None = None

    def forward(self, inputs: Array) -> tuple[list[Array], list[Array]]:
        """What goes into each layer, and what comes out of it before the activation."""
        if self.ramps and not isinstance(inputs, Inputs):
            inputs = np.asarray(inputs)
            inputs = np.hstack([inputs, self.ramps(inputs[:, : self.ramps.n_inputs])])
        entering, leaving = [inputs], list[Array]()
        for weights, biases in zip(self.coefs_, self.intercepts_, strict=True):
            if leaving:
                entering.append(ACTIVATIONS[self.activation].value(leaving[-1]))
            total = entering[-1] @ weights
            total += biases
            leaving.append(total)
        return entering, leaving

    def outputs(self, inputs: Array) -> Array:
        """Of shape (rows, outputs), before the inverse link."""
        return self.forward(inputs)[1][-1]

    def backward(self, entering: list[Array], leaving: list[Array], slope: Array) -> list[Array]:
        """The derivative by each of `leaving`, from the `slope` by the outputs."""
        slopes = [slope]
        for layer in range(len(self.coefs_) - 1, 0, -1):
            weights = self.coefs_[layer]
            pulled = slopes[0] * weights[:, 0] if weights.shape[1] == 1 else slopes[0] @ weights.T
            local = ACTIVATIONS[self.activation].slope(leaving[layer - 1], entering[layer])
            slopes.insert(0, pulled * local)
        return slopes

    def gradients(
        self, inputs: Array, slope_of: Callable[[Array], Array]
    ) -> tuple[list[Array], list[Array]]:
        """By the weights and by the biases, of a loss whose slope by the outputs is `slope_of`."""
        entering, leaving = self.forward(inputs)
        slopes = self.backward(entering, leaving, slope_of(leaving[-1]))
        by_weights = [
            rows.transposed_times(slope)
            if isinstance(rows, Inputs)
            else _transposed_times(rows, slope)
            for rows, slope in zip(entering, slopes, strict=True)
        ]
        # A product, because XLA's sums over rows are slow on a CPU.
        ones = slopes[0].__array_namespace__().ones(len(inputs), dtype=slopes[0].dtype)
        return by_weights, [ones @ slope for slope in slopes]

    def astype(self, dtype: type) -> Network:
        coefs: list[Floats] = [np.array(weights, dtype) for weights in self.coefs_]
        biases: list[Floats] = [np.array(values, dtype) for values in self.intercepts_]
        return replace(self, coefs_=coefs, intercepts_=biases)
