"""Choosing γ by validation error, and by training error, and what the test says of each."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hooke._common import Floats
from hooke.experiments._sine import (
    GAMMAS,
    GRID,
    NOISE,
    Points,
    exact_fit,
    fresh_points,
    polynomial_error,
    powers,
    sample,
    search_on,
)
from hooke.search import SearchResult

# The final fit uses the training and the validation points together. It needs about as many
# weights as there are points: with fewer it cannot overfit, and no strength is a bad choice.
_N_POINTS = 17
_DEGREE = 15


class Selection(NamedTuple):
    """The result of `choose_gamma`."""

    train: Points
    validation: Points
    test: Points
    search: SearchResult
    candidates: Floats
    gamma: float
    chosen_curve: Floats
    refitted_curve: Floats
    test_error: float


class Tally(NamedTuple):
    """The result of `tally_choices`."""

    by_validation: Floats
    by_training: Floats
    wins: int
    losses: int


@lru_cache
def _split_and_search(seed: int) -> tuple[Points, Points, SearchResult]:
    x, t = sample(_N_POINTS, NOISE, seed)
    train, validation = Points(x[::2], t[::2]), Points(x[1::2], t[1::2])
    x, t = np.hstack([train, validation])
    return train, validation, search_on(powers(x, _DEGREE), t, len(train.x))


@lru_cache
def _candidates(seed: int) -> Floats:
    x, t = _split_and_search(seed)[0]
    models = (exact_fit(powers(x, _DEGREE), t, gamma) for gamma in GAMMAS)
    return np.column_stack([model.predict(powers(GRID, _DEGREE)) for model in models])


@lru_cache
def _refit_and_test(by_training_error: bool, seed: int) -> tuple[int, Floats, float]:
    search = _split_and_search(seed)[2]
    index = int(search.train_error.argmin()) if by_training_error else search.index
    x, t = sample(_N_POINTS, NOISE, seed)
    model = exact_fit(powers(x, _DEGREE), t, GAMMAS[index])
    error = polynomial_error(model, fresh_points(NOISE, seed))
    return index, model.predict(powers(GRID, _DEGREE)), error


def choose_gamma(by_training_error: bool = False, seed: int = 0) -> Selection:
    """Split 17 points, train polynomials of degree 15, validate, choose and refit; then test.

    Parameters
    ----------
    by_training_error : bool, default False
        Whether to make the mistake of choosing by the error on the training points.
    seed : int, default 0
        Which sample to draw.

    Returns
    -------
    train, validation, test : Points
        Nine, eight and 200 points.
    search : SearchResult
        The errors at each of `GAMMAS`.
    candidates : ndarray
        Each strength's fit over `GRID`, as a column.
    gamma : float
        The chosen strength.
    chosen_curve, refitted_curve : ndarray
        Its fit to the training points, and to those and the validation points together.
    test_error : float
        The second fit's mean squared error on the test points.

    Examples
    --------
    >>> choose_gamma(by_training_error=True).gamma
    1e-08
    """
    train, validation, search = _split_and_search(seed)
    index, refitted, error = _refit_and_test(by_training_error, seed)
    test, candidates, gamma = fresh_points(NOISE, seed), _candidates(seed), float(GAMMAS[index])
    return Selection(
        train, validation, test, search, candidates, gamma, candidates[:, index], refitted, error
    )


def tally_choices(n_samples: int = 20) -> Tally:
    """Run `choose_gamma` both ways on many samples, since one sample can be lucky.

    Parameters
    ----------
    n_samples : int, default 20
        The number of samples; their seeds are 0, 1, and so on.

    Returns
    -------
    by_validation, by_training : ndarray of shape (n_samples,)
        The test errors of the two ways to choose.
    wins, losses : int
        How often choosing by validation had the lower test error, and the higher.

    Examples
    --------
    >>> tally = tally_choices(5)
    >>> tally.wins > tally.losses
    True
    """
    by_validation, by_training = (
        np.array([_refit_and_test(by_training_error, seed)[2] for seed in range(n_samples)])
        for by_training_error in (False, True)
    )
    wins, losses = np.sum(by_validation < by_training), np.sum(by_validation > by_training)
    return Tally(by_validation, by_training, int(wins), int(losses))
