"""A blend's shares, from its members' held-out predictions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hooke._common import Floats, Indices
from hooke._statistics import TINY, mean_and_standard_error
from hooke.model._fitted import Bounds
from hooke.network._solver import NetworkSolver
from hooke.search import HeldOut, Trial, Validation, blend_shares, choice_and_weaker

_WORTH_COLUMNS = 1.02
"""The input-selecting network stands alone if its error is at most this times the blend's."""
_CONVINCING = 0.5, 2.0
"""In standard errors: the gains over a simpler model that earn no trust, and full trust."""
_LOG_LINK_TRUST = 0.4
"""The least that it gets if it is ahead at all: it has no more weights than the identity link."""
_USUAL_SHARES = {"sparse": 2.0, "smooth": 1.0, "smooth (log link)": 1.0}
"""For each of a member's three main strengths."""
_FITTED_SHARES_TRUST = 0.5
"""The least that fitted shares get, beside the usual ones."""
_FITTED_SHARES_DOUBT = 0.75
"""In standard errors: what they gain over the usual ones merely by being fitted to these rows."""
_FEWEST_EFFECTIVE_ROWS = 50
_LEAST_MEAN = 0.2
"""Of the mean target: no row is weighted as if less were expected of it."""
_LEAST_SHARE = 0.025
"""A smaller one is not worth a final network."""


class Option(NamedTuple):
    """A member at one strength. The constant has no solver."""

    name: str
    solver: Any
    gamma: float | None
    predictions: Any = None
    """For the held-out rows."""
    usual_share: float = 0.0
    """What it deserves on a typical table, up to a factor common to all options."""

    @property
    def is_network(self) -> bool:
        return isinstance(self.solver, NetworkSolver)


def options_of(trial: Trial[Any], bounds: Bounds | None) -> list[Option]:
    """A network offers each strength that reached every split, for their average is steadier."""
    result = trial.result
    gammas = [result.gamma]
    if isinstance(trial.solver, NetworkSolver):
        is_whole = (result.n_splits == trial.solver.n_splits) & np.isfinite(result.validation_error)
        is_whole[: result.index if result.rule == "1se" else 0] = False
        whole = result.gammas[is_whole].tolist()
        gammas += [g for g in whole if g != result.gamma and not trial.table[g][0].is_constant]
    found = [trial.predictions(gamma) for gamma in gammas]
    found = found if bounds is None else [predictions.clip(*bounds) for predictions in found]
    usual = dict.fromkeys(choice_and_weaker(result), _USUAL_SHARES.get(trial.name, 0.0))
    return [
        Option(trial.name, trial.solver, gamma, predictions, usual.get(gamma, 0.0))
        for gamma, predictions in zip(gammas, found, strict=True)
    ]


def averaged(offered: Sequence[Option], shares: Floats) -> Any:
    return sum(shares[k] * offered[k].predictions for k in np.flatnonzero(shares).tolist())


def choose_shares(offered: Sequence[Option], validation: Validation, held_out: HeldOut) -> Floats:
    likelihood, weights = validation.likelihood, _row_weights(offered, held_out)
    parts = np.array([likelihood.essentials(o.predictions, held_out.targets)[0] for o in offered])

    # Not BLAS, so that a near tie falls the same way on any number of threads.
    def mean_errors(averages: Floats) -> Floats:
        return np.einsum("...i,i->...", likelihood.errors(averages, held_out.targets), weights)

    def blend(shares: Floats) -> Floats:
        return np.einsum("c,cik->ik", shares, parts)

    def best_shares(among: Indices) -> Floats:
        return np.bincount(among, blend_shares(parts[among], mean_errors), len(parts))

    shares = best_shares(np.arange(len(parts)))
    if len(selecting := np.flatnonzero([option.name == "inputs" for option in offered])):
        # A model that does without columns is worth a small loss.
        alone = best_shares(selecting)
        if mean_errors(blend(alone)) <= _WORTH_COLUMNS * mean_errors(blend(shares)):
            return alone

    def best_of(is_among: list[bool]) -> Floats | None:
        errors = np.where(is_among, mean_errors(parts), np.inf)
        return np.eye(len(parts))[errors.argmin()] if any(is_among) else None

    def trusted(
        bold: Floats, safe: Floats | None, least: float = 0.0, doubt: float = 0.0
    ) -> Floats:
        """A gain that may be luck is taken only in part."""
        if safe is None:
            return bold
        before, after = (likelihood.errors(blend(s), held_out.targets) for s in (safe, bold))
        gain, noise = mean_and_standard_error(before - after, weights)
        trust = round(float(np.interp(gain / (noise + TINY) - doubt, _CONVINCING, (least, 1))), 1)
        return trust * bold + (1 - trust) * safe

    usual = np.array([option.usual_share for option in offered])
    if usual.any():
        shares = trusted(shares, usual / usual.sum(), _FITTED_SHARES_TRUST, _FITTED_SHARES_DOUBT)
    plain = best_of([option.name in ("constant", "linear") for option in offered])
    if (exact := best_of([not option.is_network for option in offered])) is not None:
        is_log_link = "log link" in offered[int(exact.argmax())].name
        shares = trusted(shares, trusted(exact, plain, _LOG_LINK_TRUST * is_log_link))
    shares[shares < _LEAST_SHARE] = 0
    return shares / shares.sum()


def _row_weights(offered: Sequence[Option], held_out: HeldOut) -> Floats:
    """A skewed target's squared error may rest on a few large rows, which would set the shares.

    Each row then counts by the inverse of its expected value, as under Poisson noise. That depends
    on the inputs alone, so the mean is still the best prediction.
    """
    if not any("log link" in option.name for option in offered):
        return held_out.weights
    expected = np.mean([option.predictions for option in offered], axis=0)
    errors = held_out.weights * ((expected - held_out.targets) ** 2).sum(axis=1)
    if errors.sum() ** 2 >= _FEWEST_EFFECTIVE_ROWS * (errors @ errors):
        return held_out.weights
    sizes = expected.sum(axis=1)
    return held_out.weights / np.maximum(sizes / (sizes.mean() + TINY), _LEAST_MEAN)
