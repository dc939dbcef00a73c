"""A Gaussian prior as a change of variables that turns it into plain L2."""

from dataclasses import dataclass, replace

import numpy as np

from hooke._common import Floats
from hooke.linear._matrix import Matrix
from hooke.penalties import GaussianPrior


@dataclass(frozen=True, eq=False)
class Whitening:
    """``w = mean + root·u``, with the penalty ``Σ precisions·u²``."""

    mean: Floats
    precisions: Floats | float
    root: Floats | None

    @classmethod
    def of(cls, prior: GaussianPrior | None, n_inputs: int, n_outputs: int) -> Whitening:
        if prior is None:
            return cls(np.zeros((1, 1)), 1.0, None)
        try:
            mean = np.broadcast_to(np.asarray(prior.mean, float), (n_outputs, n_inputs)).T.copy()
            covariance = np.asarray(prior.covariance, float)
            is_full = covariance.ndim == 2 and covariance.shape[0] > 1
            covariance = np.broadcast_to(covariance, (n_inputs if is_full else 1, n_inputs))
        except ValueError, TypeError:
            raise ValueError(
                f"The model has {n_inputs} inputs, so the prior's mean must be a number or shaped "
                f"like coef_, and its covariance a number, {n_inputs} variances or a square matrix."
            ) from None
        if not (np.isfinite(mean).all() and np.isfinite(covariance).all()):
            raise ValueError("The prior's mean and covariance must be finite.")
        problem = "The prior's covariance must be symmetric and positive definite."
        if not is_full:
            if (covariance <= 0).any():
                raise ValueError(problem)
            return cls(mean, 1 / covariance[0], None)
        try:
            root = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            raise ValueError(problem) from None
        if not np.allclose(covariance, covariance.T, atol=1e-10 * covariance.max()):
            raise ValueError(problem)
        return cls(mean, 1.0, root)

    @property
    def mixes_inputs(self) -> bool:
        """Whether it needs products with whole rows, in which no value may be missing."""
        return self.root is not None or bool(self.mean.any())

    def transform(self, inputs: Matrix) -> tuple[Matrix, Floats | None]:
        """The inputs that ``u`` reads, and what the mean predicts."""
        if not self.mixes_inputs:
            return inputs, None
        inputs = replace(inputs, dense=inputs.dense.astype(float, copy=False))
        offsets = inputs @ self.mean if self.mean.any() else None
        return inputs if self.root is None else Matrix(inputs @ self.root), offsets

    def restore(self, weights: Floats) -> Floats:
        return self.mean + (weights if self.root is None else self.root @ weights)
