"""A prior is an assumption: three of them on the same data, and their shares in a blend."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hooke._common import Floats
from hooke.estimators._arguments import PenaltyName
from hooke.experiments._sine import GRID, N_FRESH, Points, exact_fit, search_on, truth
from hooke.search import blend_shares

_SLOPE = 0.5
_STEP_AT = 0.225
_KNOTS = np.linspace(-1, 1, 41)
_GAMMAS = np.logspace(-1, 2, 7)


class Priors(NamedTuple):
    """The result of `compare_priors`."""

    points: Points
    truth: Floats
    curves: dict[str, Floats]
    errors: dict[str, float]
    shares: dict[str, float]


def _line(x: Floats) -> Floats:
    return x[:, None]


def _ramps(x: Floats) -> Floats:
    """Each input rises from 0 to 1 between two knots, so its weight is the curve's rise there."""
    return ((x[:, None] - _KNOTS[:-1]) / np.diff(_KNOTS)).clip(0, 1)


_PRIORS: dict[str, tuple[Callable[[Floats], Floats], PenaltyName]] = {
    "linear": (_line, "l2"),
    "smooth": (_ramps, "l2"),
    "sparse": (_ramps, "l1"),
}


@lru_cache
def compare_priors(
    step: float = 2.0, wave: float = 0.0, noise: float = 0.3, n_points: int = 60, seed: int = 0
) -> Priors:
    """Fit a slope with a step in it under a linear, a smooth and a sparse prior.

    The linear prior allows one slope. The other two give the curve a rise in each of 40 short
    stretches: L2 on the rises prefers many small ones, and L1 a few large ones. Each prior's
    strength, and then the shares, are chosen on 200 validation points.

    Parameters
    ----------
    step : float, default 2.0
        The height of the step.
    wave : float, default 0.0
        The height of a sine wave that is added.
    noise : float, default 0.3
        The noise's standard deviation.
    n_points : int, default 60
        The number of training points.
    seed : int, default 0
        Which sample to draw.

    Returns
    -------
    points : Points
        The training points.
    truth : ndarray
        The curve without noise, over `GRID`.
    curves : dict of str to ndarray
        The fits over `GRID`, under "linear", "smooth" and "sparse".
    errors : dict of str to float
        Their mean squared errors on the validation points.
    shares : dict of str to float
        Their shares in the blend that validates best; they sum to 1.

    Examples
    --------
    >>> shares = compare_priors(step=2.0).shares
    >>> max(shares, key=shares.get)
    'sparse'
    """

    def signal(x: Floats) -> Floats:
        return _SLOPE * x + wave * truth(x) + step * ((x > _STEP_AT) - 0.5)

    random = np.random.default_rng(seed)
    x = np.append(np.linspace(-1, 1, n_points), random.uniform(-1, 1, N_FRESH))
    t = signal(x) + noise * random.normal(size=len(x))
    curves, errors, held_out = {}, {}, []
    for name, (features, penalty) in _PRIORS.items():
        inputs = features(x)
        search = search_on(inputs, t, n_points, _GAMMAS, penalty)
        model = exact_fit(inputs[:n_points], t[:n_points], search.gamma, penalty)
        curves[name], errors[name] = model.predict(features(GRID)), search.error
        held_out.append(model.predict(inputs[n_points:]))
    shares = blend_shares(
        np.array(held_out), lambda blends: np.mean((blends - t[n_points:]) ** 2, axis=1)
    ).tolist()
    points = Points(x[:n_points], t[:n_points])
    return Priors(points, signal(GRID), curves, errors, dict(zip(_PRIORS, shares, strict=True)))
