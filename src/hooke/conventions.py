"""Carrying a strength from one library's convention to another's."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal, get_args

from hooke._common import check_choice, check_count, check_number

if TYPE_CHECKING:
    from hooke._likelihoods import Likelihood

Loss = Literal[
    "mse",
    "squared_error",
    "cross_entropy",
    "binary_cross_entropy",
    "poisson",
    "gamma",
    "tweedie",
    "huber",
    "quantile",
]
LOSSES = get_args(Loss)
_CLASSES = ("cross_entropy", "binary_cross_entropy")
_TWEEDIE_FAMILY = ("tweedie", "poisson", "gamma")
_GLM_LOSSES = ("mse", *_CLASSES, *_TWEEDIE_FAMILY)
_MEANING = {
    "n_samples": "the number of training rows",
    "learning_rate": "the learning rate",
    "batch_size": "the batch size",
    "target_std": "the target's standard deviation (divisor N)",
    "residual_scale": "the fitted HuberRegressor's scale_",
    "l1_ratio": "the L1 share of the penalty",
}


class MissingFact(ValueError):
    """A conversion needs an argument that was not given."""

    def __init__(self, name: str) -> None:
        super().__init__(f"This conversion needs {name}: {_MEANING[name]}.")
        self.name = name


@dataclass(frozen=True)
class _Problem:
    """The facts that formulas draw on. Asking for one that is unknown is an error."""

    facts: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        if self.facts[name] is None:
            raise MissingFact(name)
        return self.facts[name]

    @property
    def is_squared(self) -> bool:
        return bool(self["loss"] == "mse")

    @property
    def total_weight(self) -> float:
        return float(self.facts["total_weight"] or self["n_samples"])

    @property
    def mean_loss(self) -> float:
        """Hooke's data term over the library's: a mean over rows, and over outputs or labels.

        For every loss but the squared error, Hooke's ``d`` is twice the library's.
        """
        terms = 1 if self["loss"] == "cross_entropy" else self["n_outputs"]
        return float(self["n_samples"] * terms * (1 if self.is_squared else 2))

    @property
    def batches(self) -> float:
        """scikit-learn's MLP puts the whole penalty on each batch, however short."""
        rows = self["n_samples"]
        batch = min(self.facts["batch_size"] or 200, rows)
        full, rest = divmod(rows, batch)
        return float(rows * (full / batch + (1 / rest if rest else 0)) / (full + bool(rest)))


@dataclass(frozen=True)
class Convention:
    """A library's number ``v`` stands for ``v·(ρ·l1·Σ|w| + (1 − ρ)·l2·Σw²)`` in Hooke's E."""

    setting: str
    l2: Callable[[_Problem], float] | None
    l1: Callable[[_Problem], float] | None = None
    losses: tuple[str, ...] = LOSSES
    """The losses that it can minimise, its default first."""
    is_inverse: bool = False
    """Whether a larger number is a weaker penalty."""
    logit_per_class: bool = False
    """Whether its cross-entropy gives two classes two logits, where Hooke has one."""


def _textbook(error: Callable[[_Problem], float], half_penalty: bool) -> Convention:
    share = 0.5 if half_penalty else 1.0
    return Convention(
        "λ", lambda p: error(p) * share, lambda p: error(p) * share, logit_per_class=True
    )


def _total_weight(p: _Problem) -> float:
    return p.total_weight


def _twice_total_weight(p: _Problem) -> float:
    return 2 * p.total_weight


def _summed(p: _Problem) -> float:
    return 1.0 if p.is_squared else 2.0


_ERRORS: dict[str, Callable[[_Problem], float]] = {
    "sum": _summed,
    "half_sum": lambda p: 2 * _summed(p),
    "mean": lambda p: _summed(p) * p["n_samples"],
    "half_mean": lambda p: 2 * _summed(p) * p["n_samples"],
}
_COUPLED_DECAY = Convention("weight_decay", lambda p: p.mean_loss / 2, logit_per_class=True)

CONVENTIONS: dict[str, Convention] = {
    "gamma": Convention("gamma", lambda p: 1.0, lambda p: 1.0),
    "hooke.torch": Convention(
        "strength", lambda p: p.mean_loss, lambda p: p.mean_loss, logit_per_class=True
    ),
    **{
        f"textbook.{name}{'+half' * half}": _textbook(error, half)
        for name, error in _ERRORS.items()
        for half in (False, True)
    },
    "sklearn.Ridge": Convention("alpha", lambda p: 1.0, losses=("mse",)),
    "sklearn.Lasso": Convention("alpha", None, _twice_total_weight, ("mse",)),
    "sklearn.ElasticNet": Convention("alpha", _total_weight, _twice_total_weight, ("mse",)),
    "sklearn.LogisticRegression": Convention(
        "C", lambda p: 1.0, lambda p: 2.0, _CLASSES, is_inverse=True
    ),
    "sklearn.LogisticRegression.alpha": Convention("alpha", lambda p: 1.0, lambda p: 2.0, _CLASSES),
    "sklearn.SGDRegressor": Convention(
        "alpha", lambda p: p["n_samples"], lambda p: 2 * p["n_samples"], ("mse", "huber")
    ),
    "sklearn.PoissonRegressor": Convention("alpha", _total_weight, losses=("poisson",)),
    "sklearn.GammaRegressor": Convention("alpha", _total_weight, losses=("gamma",)),
    "sklearn.TweedieRegressor": Convention(
        "alpha", _total_weight, losses=(*_TWEEDIE_FAMILY, "mse")
    ),
    "sklearn.QuantileRegressor": Convention("alpha", None, _twice_total_weight, ("quantile",)),
    "sklearn.HuberRegressor": Convention("alpha", lambda p: p["residual_scale"], losses=("huber",)),
    "sklearn.MLPRegressor": Convention("alpha", lambda p: p.batches, losses=("mse", "poisson")),
    "sklearn.MLPClassifier": Convention("alpha", lambda p: p.batches, losses=_CLASSES),
    "torch.SGD": _COUPLED_DECAY,
    "torch.Adam": _COUPLED_DECAY,
    "optax.add_decayed_weights": _COUPLED_DECAY,
    "keras.L2": Convention("l2", lambda p: p.mean_loss, logit_per_class=True),
    "keras.L1": Convention("l1", None, lambda p: p.mean_loss, logit_per_class=True),
    "glmnet": Convention(
        "lambda",
        lambda p: p.total_weight / (p["target_std"] if p.is_squared else 1),
        _twice_total_weight,
        _GLM_LOSSES,
    ),
    "glum": Convention("alpha", _total_weight, _twice_total_weight, _GLM_LOSSES),
}
DECOUPLED = ("torch.AdamW", "optax.adamw", "keras.AdamW")


def convert(
    value: float,
    source: str,
    target: str = "gamma",
    *,
    n_samples: int | None = None,
    n_outputs: int = 1,
    loss: "Loss | Likelihood | None" = None,
    penalty: Literal["l2", "l1", "elasticnet"] | None = None,
    l1_ratio: float | None = None,
    batch_size: int | None = None,
    total_weight: float | None = None,
    target_std: float | None = None,
    residual_scale: float | None = None,
    learning_rate: float | None = None,
    new_n_samples: int | None = None,
    new_batch_size: int | None = None,
    new_learning_rate: float | None = None,
) -> float:
    """The number that gives the same fit under `target` as `value` does under `source`.

    A formula that needs an argument you left out raises an error that names it.

    Parameters
    ----------
    value : float
        The number as the source library takes it.
    source, target : str
        Names from `hooke.conventions.CONVENTIONS`. ``"gamma"`` is Hooke's own.
    n_samples : int, optional
        The number of training rows.
    n_outputs : int, default=1
        The number of outputs, labels or classes. Under ``"cross_entropy"``, give 2 for two
        classes: PyTorch, Keras and Optax then have two logits where Hooke has one. Any other
        number stands for three classes or more.
    loss : str, Tweedie, Huber or Quantile, optional
        ``"mse"`` (or ``"squared_error"``), ``"cross_entropy"``, ``"binary_cross_entropy"``,
        ``"poisson"``, ``"gamma"``, ``"tweedie"``, ``"huber"`` or ``"quantile"``. By default the
        one that a named model has, else ``"mse"``.
    penalty : {"l2", "l1", "elasticnet"}, optional
        By default what the names imply, else ``"l2"``.
    l1_ratio : float, optional
        The L1 share of an elastic net.
    batch_size : int, optional
        For scikit-learn's MLP (200 by default) and AdamW.
    total_weight : float, optional
        The sum of the sample weights, if there are any.
    target_std : float, optional
        For glmnet's Gaussian ridge, which divides its penalty by it.
    residual_scale : float, optional
        For scikit-learn's HuberRegressor, which divides its loss by its fitted ``scale_``.
    learning_rate : float, optional
        For AdamW.
    new_n_samples, new_batch_size, new_learning_rate : optional
        AdamW has no γ. From AdamW to AdamW, the decay is carried to the new rows, batch and rate
        so that its timescale, ``batch / (rows · rate · decay)`` epochs, stays the same.

    Returns
    -------
    float
        The number to give to `target`.

    Examples
    --------
    >>> convert(1e-4, source="torch.SGD", target="sklearn.Ridge", n_samples=5000)
    0.25
    >>> convert(1e-4, source="torch.SGD", n_samples=5000, loss="cross_entropy", n_outputs=2)
    0.25
    >>> convert(0.01, source="sklearn.PoissonRegressor", n_samples=5000)
    50.0
    """
    check_number("value", value)
    counts = {"n_samples": n_samples, "n_outputs": n_outputs, "batch_size": batch_size}
    sizes = {
        "total_weight": total_weight,
        "target_std": target_std,
        "residual_scale": residual_scale,
        "learning_rate": learning_rate,
    }
    new = {
        "n_samples": new_n_samples,
        "batch_size": new_batch_size,
        "learning_rate": new_learning_rate,
    }
    for name, fact in counts.items():
        if fact is not None:
            check_count(name, fact)
    for name, size in (sizes | {f"new_{name}": fact for name, fact in new.items()}).items():
        if size is not None:
            check_number(name, size, positive=True)
    source, target = _known(source), _known(target)
    if source in DECOUPLED or target in DECOUPLED:
        return _carry_timescale(value, source, target, _Problem(counts | sizes), new)
    if any(new.values()):
        raise ValueError("The new_ arguments are for AdamW. For others, go through 'gamma'.")

    ends = {name: CONVENTIONS[name] for name in (source, target)}
    problem = _Problem(counts | sizes | {"loss": _loss(loss, ends), "l1_ratio": l1_ratio})
    share = _l1_share(penalty, problem, ends)
    ratios = [
        _factor(source, part, problem) / _factor(target, part, problem)
        for part, weight in (("l1", share), ("l2", 1 - share))
        if weight
    ]
    strength = _invert(value) if ends[source].is_inverse else value
    if abs(ratios[0] / ratios[-1] - 1) > 1e-12:
        l1, l2 = share * ratios[0], (1 - share) * ratios[1]
        raise ValueError(
            f"{source} and {target} weigh L1 against L2 differently, so the ratio changes too: "
            f"use l1_ratio={l1 / (l1 + l2):.10g} with {ends[target].setting}="
            f"{_finish(strength * (l1 + l2), ends[target]):.10g}. "
            "convert_elastic_net returns both."
        )
    return _finish(strength * ratios[0], ends[target])


def convert_elastic_net(
    value: float, l1_ratio: float, source: str, target: str = "gamma", **facts: Any
) -> tuple[float, float]:
    """The strength and the L1 ratio that give the same fit under `target`.

    Parameters
    ----------
    value, l1_ratio : float
        The strength and the L1 share as the source library takes them.
    source, target : str
        Names from `hooke.conventions.CONVENTIONS`. ``"gamma"`` is Hooke's own.
    **facts
        The keyword arguments of `convert`, such as ``n_samples``.

    Returns
    -------
    value, l1_ratio : float
        The two numbers to give to `target`.

    Examples
    --------
    >>> convert_elastic_net(0.1, 0.5, source="sklearn.ElasticNet", n_samples=100)
    (15.0, 0.6666666666666666)
    """
    _check_ratio(l1_ratio)
    shares: dict[Literal["l1", "l2"], float] = {"l1": l1_ratio, "l2": 1 - l1_ratio}
    l1, l2 = (
        share and share * _plain(convert(1, source, target, penalty=part, **facts), target)
        for part, share in shares.items()
    )
    check_number("value", value)
    return _plain(_plain(value, source) * (l1 + l2), target), l1 / (l1 + l2)


def _plain(value: float, name: str) -> float:
    return _finish(value, CONVENTIONS[_known(name)])


def _finish(strength: float, convention: Convention) -> float:
    return float(_invert(strength) if convention.is_inverse else strength)


def _invert(value: float) -> float:
    return 1 / value if value else float("inf")


def _known(name: str) -> str:
    names = {known.lower(): known for known in (*CONVENTIONS, *DECOUPLED)}
    if str(name).lower() not in names:
        close = [names[n] for n in get_close_matches(str(name).lower(), names, 2)]
        hint = f"Did you mean {' or '.join(close)}? " if close else ""
        raise ValueError(f"Unknown convention {name!r}. {hint}Known: {', '.join(names.values())}.")
    return names[name.lower()]


def _loss(given: Any, ends: dict[str, Convention]) -> str:
    narrowest = min(ends.values(), key=lambda end: len(end.losses))
    loss = getattr(given, "name", given) or narrowest.losses[0]
    check_choice("loss", loss, LOSSES)
    loss = "mse" if loss == "squared_error" else loss
    for name, end in ends.items():
        if loss not in end.losses:
            own = " or ".join(end.losses)
            raise ValueError(f"{name} minimises {own}, so it has no strength for {loss}.")
    return loss


def _check_ratio(l1_ratio: float) -> None:
    if not 0 <= l1_ratio <= 1:
        raise ValueError(f"l1_ratio must be a number from 0 to 1; got {l1_ratio!r}.")


def _l1_share(penalty: str | None, problem: _Problem, ends: dict[str, Convention]) -> float:
    if penalty is None and problem.facts["l1_ratio"] is None:
        if any(end.l1 is None or end.l2 is None for end in ends.values()):
            return float(any(end.l2 is None for end in ends.values()))
        if "sklearn.ElasticNet" not in ends:
            return 0.0
    check_choice("penalty", penalty or "elasticnet", ("l2", "l1", "elasticnet"))
    if penalty in ("l1", "l2"):
        return float(penalty == "l1")
    _check_ratio(problem["l1_ratio"])
    return float(problem["l1_ratio"])


def _factor(name: str, part: str, problem: _Problem) -> float:
    formula = getattr(CONVENTIONS[name], part)
    if formula is None:
        raise ValueError(f"{name} has no {part.upper()} penalty, and no strength equals another's.")
    is_two_classes = problem["loss"] == "cross_entropy" and problem["n_outputs"] == 2
    if part == "l2" and is_two_classes and CONVENTIONS[name].logit_per_class:
        # Two logits settle at w/2 and −w/2, which halves Σw² and leaves Σ|w| as it is.
        return float(formula(problem)) / 2
    return float(formula(problem))


def _carry_timescale(
    value: float, source: str, target: str, problem: _Problem, new: dict[str, Any]
) -> float:
    if source not in DECOUPLED or target not in DECOUPLED:
        raise ValueError(
            "AdamW has no equivalent gamma: it decays weights outside the loss, so no penalty "
            "gives the same fit. Convert from AdamW to AdamW to carry its timescale to new rows, "
            "a new batch size or a new learning rate."
        )
    powers = {"n_samples": -1, "batch_size": 1, "learning_rate": -1}
    for name, fact in new.items():
        if fact is not None:
            value *= (fact / problem[name]) ** powers[name]
    return float(value)
