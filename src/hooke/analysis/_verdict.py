"""How good a model is, in words: the headline, what its measures mean, and warnings about it."""

from collections.abc import Mapping

from hooke._common import counted
from hooke._likelihoods import Likelihood
from hooke._losses import Huber, Quantile, Tweedie
from hooke.analysis._dataset import Roles
from hooke.analysis._scores import (
    COVERAGE,
    UNDEFINED,
    Predictions,
    Scores,
    number,
    score_name,
    score_text,
    with_interval,
)

Baselines = Mapping[str, Scores]

_NO_GAIN = 0.99
"""An error above this share of a baseline's is no better than it."""
_CLEARLY_WORSE = 1.1
_MANY_TIMES = 1.95
_LOW_COVERAGE = 0.85
_LOW_RECALL = 0.5


def listed(parts: list[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join([", ".join(parts[:-1]), parts[-1]] if len(parts) > 1 else parts)


def predicted_quantity(roles: Roles, likelihood: Likelihood) -> str:
    name = f"{roles.target} per unit of {roles.exposure}" if roles.exposure else roles.target
    if isinstance(likelihood, Quantile):
        level = likelihood.level
        return f"the {'median' if level == 0.5 else f'{level:g} quantile'} of {name}"
    return name


def _baseline_words(name: str, likelihood: Likelihood) -> str:
    if name != "constant":
        return {"linear": "a linear model", "last value": "repeating the last value"}[name]
    if likelihood.has_classes:
        return "always guessing the classes' shares"
    is_robust = isinstance(likelihood, Huber | Quantile)
    return "the best constant guess" if is_robust else "always guessing the average"


def headline(tested: Predictions, baselines: Baselines, roles: Roles) -> str:
    """The test result beside every baseline, and what follows from it."""
    describe = _regression if tested.classes is None else _classes
    sentences = [describe(tested, baselines, roles), *_beaten_by(tested, baselines)]
    if finds_nothing(tested, baselines) and (tested.classes is None or "auc" in tested.scores):
        sentences.append("So the test shows no sign that these columns predict it.")
    return f"On rows that it had not seen, the model {' '.join(sentences)}"


def _regression(tested: Predictions, baselines: Baselines, roles: Roles) -> str:
    likelihood, measure = tested.likelihood, tested.likelihood.measure
    value, interval = with_interval(measure, tested.scores[measure])
    others = [
        f"{_baseline_words(name, likelihood)} has {number(scores[measure].value)}"
        for name, scores in baselines.items()
        if measure in scores and not (name == "linear" and scores == tested.scores)
    ]
    text = (
        f"predicts {predicted_quantity(roles, likelihood)} with an error of {value} "
        f"({score_name(measure, likelihood)}; probably {interval}). By the same measure, "
        f"{listed(others)}."
    )
    if below := tested.scores.get("below"):
        text += f" The truth was at or below the prediction in {below.value:.0%} of the rows."
    return text


def _classes(tested: Predictions, baselines: Baselines, roles: Roles) -> str:
    scores = tested.scores
    constant, linear = (baselines[name]["accuracy"].value for name in ("constant", "linear"))
    value, interval = with_interval("accuracy", scores["accuracy"])
    accuracy = (
        f"gets {roles.target} right {value} of the time (probably {interval}); always guessing "
        f"the commonest class gets {constant:.1%}"
    )
    accuracy += "." if baselines["linear"] == scores else f", and a linear model {linear:.1%}."
    if tested.positive is None:
        return accuracy
    label, is_positive = f"'{tested.classes[tested.positive]}'", tested.truth == tested.positive
    if not is_positive.any():
        return f"{accuracy} No test row is {label}, so this says nothing about finding those."
    found = (
        f"{scores['recall'].value:.0%} of the rows, by weight,"
        if roles.weight
        else f"{(is_positive & (tested.said == tested.truth)).sum():,} of the "
        + counted(int(is_positive.sum()), "row")
    )
    precision = (
        f"never says {label}"
        if scores["precision"] == UNDEFINED
        else f"is right {scores['precision'].value:.0%} of the times that it says {label}"
    )
    text = f"finds {found} where {roles.target} is {label}, and {precision}."
    if auc := scores.get("auc"):
        text += f" Its AUC is {score_text('auc', auc.value)}, where guessing has 0.5."
    return f"{text} In all it {accuracy}"


def _error_ratio(scores: Scores, others: Scores) -> tuple[float, str]:
    """Over the baseline's error, in the first measure that both have; and that measure."""
    measure = next(name for name in scores if name in others)
    own, theirs = scores[measure].value, others[measure].value
    return own / theirs if theirs else float("inf") if own else 1.0, measure


def _beaten_by(tested: Predictions, baselines: Baselines) -> list[str]:
    """A sentence for each baseline that does clearly better."""
    sentences = []
    for name, scores in baselines.items():
        ratio, measure = _error_ratio(tested.scores, scores)
        if ratio > _CLEARLY_WORSE and scores[measure].value < tested.scores[measure].low:
            size = (
                f"{number(ratio, 2)} times as high"
                if ratio >= _MANY_TIMES
                else f"{ratio - 1:.0%} higher"
            )
            size = "higher" if ratio == float("inf") else size
            words = _baseline_words(name, tested.likelihood).capitalize()
            measure_name = score_name(measure, tested.likelihood)
            sentences.append(f"{words} does better: the model's {measure_name} is {size}.")
    return sentences


def _beats_constant(scores: Scores, constant: Scores) -> bool:
    """Ranking the rows better than chance counts, even with poor probabilities."""
    ranks = "auc" in scores and scores["auc"].low > 0.5
    return ranks or _error_ratio(scores, constant)[0] < _NO_GAIN


def finds_nothing(tested: Predictions, baselines: Baselines) -> bool:
    """Whether neither the model nor a linear one beats a constant."""
    both = tested.scores, baselines["linear"]
    return not any(_beats_constant(scores, baselines["constant"]) for scores in both)


def warnings(tested: Predictions, baselines: Baselines) -> list[str]:
    notes = _beaten_by(tested, baselines)
    for name in ("constant", "last value"):
        if name not in baselines or _beaten_by(tested, {name: baselines[name]}):
            continue
        ratio, measure = _error_ratio(tested.scores, baselines[name])
        if ratio >= _NO_GAIN:
            notes.append(
                f"On the test rows the model's {score_name(measure, tested.likelihood)} is no "
                f"better than the {name} baseline's."
            )
    return notes + own_warnings(tested)


def own_warnings(tested: Predictions) -> list[str]:
    """Those that need no baseline."""
    notes, coverage, scores = [], tested.coverage, tested.scores
    if coverage and coverage.value < _LOW_COVERAGE and coverage.high < COVERAGE:
        notes.append(
            f"The {COVERAGE:.0%} prediction intervals held only {coverage.value:.0%} of the rows "
            "tested, so they are too narrow for rows like these."
        )
    recall = scores.get("recall", UNDEFINED)
    if tested.positive is not None and recall != UNDEFINED and recall.value < _LOW_RECALL:
        label = tested.classes[tested.positive]
        notes.append(
            f"The predicted class finds only {recall.value:.0%} of the rows that are '{label}'. "
            f"To find more, compare probability_{label} with a threshold below 0.5."
        )
    return notes


def glossary(tested: Predictions, roles: Roles) -> list[tuple[str, str]]:
    """Each measure's name, and what it means in a line."""
    likelihood, has_two = tested.likelihood, tested.positive is not None
    label = f"'{tested.classes[tested.positive]}'" if has_two else "a class"
    mean = "" if has_two else ", averaged over the classes"
    is_rate = roles.exposure and likelihood.measure == "rmse"
    unit = f"{roles.target} per unit of {roles.exposure}" if is_rate else roles.target
    meanings = {
        "rmse": f"is the typical size of a miss, in the units of {unit}: the root of the mean "
        "squared miss. Lower is better.",
        "log_loss": "is the average surprise, −log of the probability given to the true class. "
        "Lower is better, and a confident mistake costs most.",
        "accuracy": "is the share of rows whose likeliest class is the true one.",
        "auc": f"is the chance that a row of {label} gets a higher probability of it than another "
        f"row does{mean}: 0.5 is guessing, and 1 is perfect.",
        "precision": f"is the share of the rows predicted as {label} that really are{mean}.",
        "recall": f"is the share of the rows of {label} that are predicted as it{mean}.",
        "below": "counts the rows whose truth is at or below the prediction.",
    }
    meanings.setdefault(likelihood.measure, _loss_meaning(likelihood, roles))
    return [(score_name(measure, likelihood), meanings[measure]) for measure in tested.scores]


def _loss_meaning(likelihood: Likelihood, roles: Roles) -> str:
    per_unit = f" It is given per unit of {roles.exposure}." if roles.exposure else ""
    match likelihood:
        case Tweedie(power):
            growth = {1: "the mean", 2: "the mean's square"}.get(
                power, f"the mean to the power {power:g}"
            )  # type: ignore[call-overload]
            text = f"is the average misfit for a target whose variance grows with {growth}."
        case Huber(delta):
            text = (
                f"is half the squared miss up to a miss of {number(delta)}, and grows only in "
                "proportion beyond it, so that outliers count less."
            )
        case Quantile(level):
            text = (
                f"is the average miss, times {level:g} where the prediction was too low and "
                f"{1 - level:g} where it was too high."
            )
        case _:
            return ""
    return f"{text} Lower is better.{per_unit}"
