"""A network's passes, for NumPy and JAX arrays alike: JAX trains it, NumPy predicts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hooke._common import Array, Floats
from hooke.tables._scaling import Scaler


class Activation(NamedTuple):
    value: Callable[[Array], Array]
    slope: Callable[[Array, Array], Array]
    """From the input and the value."""


def _tanh(z: Array) -> Array:
    return z.__array_namespace__().tanh(z)


def _silu(z: Array) -> Array:
    # z·sigmoid(z) through tanh, which is quick and cannot overflow.
    half = 0.5 * z
    value = _tanh(half)
    value *= half
    value += half
    return value


def _silu_slope(z: Array, value: Array) -> Array:
    sigmoid = 0.5 + 0.5 * _tanh(0.5 * z)
    return sigmoid + value * (1 - sigmoid)


ACTIVATIONS = {
    "relu": Activation(lambda z: z.__array_namespace__().maximum(z, 0), lambda z, value: value > 0),
    "tanh": Activation(_tanh, lambda z, value: 1 - value * value),
    "silu": Activation(_silu, _silu_slope),
}


@dataclass(frozen=True, eq=False)
class Network:
    """Weights of shape (inputs, units) and biases for each layer, as in scikit-learn."""

    coefs_: Sequence[Array]
    intercepts_: Sequence[Array]
    activation: str

    def forward(self, inputs: Array) -> tuple[list[Array], list[Array]]:
        """What goes into each layer, and what comes out of it before the activation."""
        entering, leaving = [inputs], list[Array]()
        for weights, biases in zip(self.coefs_, self.intercepts_, strict=True):
            if leaving:
                entering.append(ACTIVATIONS[self.activation].value(leaving[-1]))
            total = entering[-1] @ weights
            total += biases
            leaving.append(total)
        return entering, leaving

    def outputs(self, inputs: Array) -> Array:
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
        # Products, because XLA's sums over rows and its one-column matrices are slow on a CPU.
        ones = inputs.__array_namespace__().ones(len(inputs), dtype=inputs.dtype)
        by_weights = [
            (slope[:, 0] @ rows)[:, None] if slope.shape[1] == 1 else rows.T @ slope
            for rows, slope in zip(entering, slopes, strict=True)
        ]
        return by_weights, [ones @ slope for slope in slopes]

    def astype(self, dtype: type) -> "Network":
        coefs: list[Floats] = [np.array(weights, dtype) for weights in self.coefs_]
        biases: list[Floats] = [np.array(values, dtype) for values in self.intercepts_]
        return Network(coefs, biases, self.activation)


@dataclass(frozen=True, eq=False)
class Units:
    """How the user's inputs and targets map to those that a network is trained on."""

    inputs: Scaler
    target_center: Floats
    target_scale: float

    def of_weights(self, n_layers: int) -> list[Floats]:
        """For each layer, the factor from a trained weight to one in the user's units."""
        factors = [np.ones((1, 1)) for _ in range(n_layers)]
        factors[0] = 1 / self.inputs.scale[:, None]
        factors[-1] = factors[-1] * self.target_scale
        return factors

    def to_user(self, network: Network) -> Network:
        network = network.astype(float)
        factors = self.of_weights(len(network.coefs_))
        biases = list(network.intercepts_)
        biases[0] = biases[0] - (self.inputs.center / self.inputs.scale) @ network.coefs_[0]
        biases[-1] = biases[-1] * self.target_scale + self.target_center
        coefs = [w * factor for w, factor in zip(network.coefs_, factors, strict=True)]
        return Network(coefs, biases, network.activation)

    def from_user(self, network: Network) -> Network:
        factors = self.of_weights(len(network.coefs_))
        pairs = zip(network.coefs_, factors, strict=True)
        coefs = [w / np.where(factor > 0, factor, np.inf) for w, factor in pairs]
        biases = list(network.intercepts_)
        biases[0] = biases[0] + self.inputs.center @ network.coefs_[0]
        biases[-1] = (biases[-1] - self.target_center) / self.target_scale
        return Network(coefs, biases, network.activation)
