"""The validation curve and the choice made on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from hooke._common import Floats, Indices
from hooke._statistics import mean_and_standard_error, standard_error
from hooke.search._solver import Score

FLAT = 1e-3
"""A relative change in error that is too small to matter."""
WORTH_A_CHANGE = 5 * FLAT
"""The least relative gain for which a later candidate displaces a simpler one."""


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The errors of every strength tried, and the choice.

    Errors are weighted means of the row error ``d`` in the user's units, without the penalty.
    A strength that was dropped early has fewer `n_splits`; its validation error is the leader's
    plus its gap to the leader on the splits that they share. One that diverged has NaN.

    Attributes
    ----------
    gammas : ndarray of shape (strengths,)
        Ascending.
    validation_error, train_error : ndarray of shape (strengths,)
    standard_error : ndarray of shape (strengths,)
        Over splits, or over rows where there is one split.
    split_errors : ndarray of shape (strengths, splits)
        NaN where not tried.
    split_weights : ndarray of shape (splits,)
    n_splits : ndarray of shape (strengths,)
    rule : {"min", "1se"}
    best_index, one_se_index : int
        The position of each rule's choice.
    has_benefit : bool
        Whether the best strength beats the weakest by more than the noise.
    baselines : dict
        The validation errors of the "constant" and the "linear" model, where they were tried.

    Examples
    --------
    >>> from hooke import LinearRegressor
    >>> from sklearn.datasets import load_diabetes
    >>> result = LinearRegressor(gamma=[0, 1, 1000]).fit(*load_diabetes(return_X_y=True)).search_
    >>> result.gamma, result.validation_error.shape
    (1.0, (3,))
    """

    gammas: Floats
    validation_error: Floats
    train_error: Floats
    standard_error: Floats
    split_errors: Floats
    split_weights: Floats
    n_splits: Indices
    rule: str
    best_index: int
    one_se_index: int
    has_benefit: bool
    baselines: Mapping[str, float] = field(default_factory=dict)

    @property
    def index(self) -> int:
        """The position of the chosen strength."""
        return self.best_index if self.rule == "min" else self.one_se_index

    @property
    def gamma(self) -> float:
        """The chosen strength."""
        return float(self.gammas[self.index])

    @property
    def error(self) -> float:
        """Its validation error."""
        return float(self.validation_error[self.index])

    @property
    def at_edge(self) -> bool:
        """Whether the curve was still falling at the end of the grid."""
        errors, best = self.validation_error, self.best_index
        if len(errors) < 2 or 0 < best < len(errors) - 1 or self.gammas[best] == 0:
            return False
        inner = 1 if best == 0 else best - 1
        decades = abs(np.log10(max(self.gammas[inner], self.gammas[best] / 10) / self.gammas[best]))
        return bool(errors[inner] - errors[best] > FLAT * abs(errors[best]) * min(decades, 1))

    @property
    def verdict(self) -> str:
        """What the curve shows, in a sentence or two."""
        sentences = [verdict(self.error, self.baselines)] if self.baselines else []
        weakest = self.validation_error[np.isfinite(self.validation_error)][0]
        if len(self.gammas) == 1:
            return sentences[0] if sentences else "One strength was tried."
        if not self.has_benefit:
            sentences.append(
                "The penalty brings no measurable benefit: the weakest strength did as well."
            )
        elif not sentences:
            gain = abs(1 - self.validation_error[self.best_index] / weakest) if weakest else 1
            return f"Validation error is {gain:.1%} lower than at the weakest strength tried."
        return " ".join(sentences)


def verdict(error: float, baselines: Mapping[str, float]) -> str:
    """A validation error beside those of the constant and the linear model, in a sentence."""

    def beside(name: str) -> str:
        whose = "a constant's" if name == "constant" else f"the {name} model's"
        change = error / baselines[name] - 1 if baselines[name] > 0 else 0.0
        if abs(change) < 2 * FLAT:
            return f"no lower than {whose}"
        return f"{abs(change):.1%} {'higher' if change > 0 else 'lower'} than {whose}"

    return f"Validation error is {', and '.join(map(beside, baselines))}."


def paired_gap(first: Sequence[Score], second: Sequence[Score]) -> tuple[float, float]:
    """How much worse `first` is on the splits that both have, and the standard error of that."""
    pairs = list(zip(first, second, strict=False))
    rows = [(a.rows, b.rows) for a, b in pairs if a.rows is not None and b.rows is not None]
    if len(rows) == len(pairs):
        gaps = np.concatenate([a[0] - b[0] for a, b in rows])
        weights = np.concatenate([a[1] for a, _ in rows])
    elif len(pairs) > 1:
        gaps = np.array([a.validation - b.validation for a, b in pairs])
        weights = np.array([a.weight for a, _ in pairs])
    else:
        return first[0].validation - second[0].validation, second[0].standard_error
    gap, spread = mean_and_standard_error(gaps, weights)
    return float(gap), float(spread)


def summarise(table: Mapping[float, Sequence[Score]], rule: str) -> SearchResult:
    """The result so far. Each strength has scores for the first few splits."""
    gammas = sorted(table)
    counts = np.array([len(table[gamma]) for gamma in gammas])
    cells = np.full((len(gammas), counts.max(), 4), np.nan)
    tried = np.arange(counts.max()) < counts[:, None]
    cells[tried] = [score[:4] for gamma in gammas for score in table[gamma]]
    validation, train, weights, row_spread = np.moveaxis(cells, 2, 0)
    failed = (tried & ~np.isfinite(validation)).any(axis=1)
    if failed.all():
        raise ValueError(
            "Training diverged at every strength. Look for extreme values in the data, or for "
            "too high a learning rate."
        )
    validation[failed] = np.nan
    split_weights = weights[counts.argmax()]
    shares = tried * split_weights / (tried @ split_weights)[:, None]

    def mean(values: Floats) -> Floats:
        return (shares * np.where(tried, values, 0)).sum(axis=1)

    own = mean(validation)
    leader = np.nanargmin(np.where(counts == counts[~failed].max(), own, np.nan))
    errors = own + (own[leader] - mean(validation[leader]))
    best = len(gammas) - 1 - int(np.nanargmin(errors[::-1]))  # a tie goes to the stronger
    spread = standard_error(mean((validation - own[:, None]) ** 2), counts)
    spread = np.where(counts == 1, row_spread[:, 0] / np.sqrt(counts.max()), spread)
    one_se = int(np.flatnonzero(errors <= errors[best] + np.nan_to_num(spread[best]))[-1])
    gap, noise = paired_gap(table[gammas[failed.argmin()]], table[gammas[best]])
    return SearchResult(
        gammas=np.array(gammas),
        validation_error=errors,
        train_error=mean(train),
        standard_error=spread,
        split_errors=validation,
        split_weights=split_weights,
        n_splits=counts,
        rule=rule,
        best_index=best,
        one_se_index=one_se,
        has_benefit=bool(gap > max(2 * noise, FLAT * abs(errors[best]))),
    )
