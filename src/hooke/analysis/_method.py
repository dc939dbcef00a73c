"""How a model was chosen and tested, in words. Each sentence follows from what was done."""

from typing import Any

from hooke._common import counted
from hooke._losses import Huber, Quantile, Tweedie
from hooke.analysis._fitting import Analysis
from hooke.analysis._scores import COVERAGE, number
from hooke.analysis._verdict import listed
from hooke.estimators._summary import (
    PENALTY_WORDS,
    describe_model,
    is_blend,
    is_kept,
    penalty_name,
    validation_text,
)


def choice(analysis: Analysis) -> str:
    """What the model is, as a phrase."""
    model, what = analysis.model, describe_model(analysis.model)
    if is_kept(model):
        return f"the earlier model, unchanged: {what}"
    if analysis.is_update:
        strength = "" if is_blend(model) else f", at γ = {model.gamma_:.3g}"
        return f"an update of the earlier model{strength}: {what}"
    if is_blend(model):
        return what
    return f"{what}, with {PENALTY_WORDS[penalty_name(model)]} at γ = {model.gamma_:.3g}"


def validation(analysis: Analysis) -> str | None:
    text = validation_text(analysis.model, number)
    return text and f"In validation it has {text}."


def selection(analysis: Analysis) -> list[str]:
    """How the strength, the penalty and the kind of model were settled."""
    model = analysis.model
    sentences = [_tie(analysis), _strength(analysis), _rule(analysis)]
    if not (is_blend(model) or analysis.is_update) and len(model.searches_) > 1:
        tried, chosen = [PENALTY_WORDS[name] for name in model.searches_], penalty_name(model)
        winner = "none of the others" if chosen == "l2" else PENALTY_WORDS[chosen]
        sentences.append(
            f"{listed(tried)} were all tried, and {winner} beat L2 by more than the noise."
        )
    if factors := model.input_factors:
        parts = [f"by {factor:g} for {name}" for name, factor in factors.items()]
        sentences.append(f"As asked, γ is multiplied {listed(parts)}.")
    if (asked := getattr(model, "layer_factors", None)) is not None and not is_kept(model):
        origin = "as validation chose" if asked == "auto" else "as asked"
        parts = [f"{factor:.3g}" for factor in model.layer_factors_]
        sentences.append(f"Layer by layer, γ is multiplied by {listed(parts)}, {origin}.")
    return list(filter(None, sentences))


def _tie(analysis: Analysis) -> str | None:
    if not analysis.is_update:
        return None
    tie = "The weights were pulled towards the earlier model's, and not towards zero"
    if is_kept(analysis.model):
        return f"{tie}. No such update validated clearly better, so the earlier model is kept."
    return f"{tie}: the larger γ, the less they move."


def _strength(analysis: Analysis) -> str | None:
    model = analysis.model
    n_given = 0 if model.gamma == "auto" else len(set(model.gamma))
    if is_kept(model):
        return None
    if model.budget is not None:
        cost = "the" if hasattr(model, "coef_") else "an estimate of the"
        return (
            f"No strength was searched: the penalty's value was held to the budget of "
            f"{model.budget:g}, and γ is {cost} strength that gives the same fit."
        )
    if n_given == 1:
        return "That strength was given, so no other was tried."
    if is_blend(model):
        shares = "The shares are those whose average predicted the validation rows best."
        if analysis.is_update:
            shares = "The shares are the earlier model's."
        elif all(member.name == "inputs" for member in model.model_.active):
            shares = (
                "Selecting inputs did about as well as any blend, so that network stands alone."
            )
        return f"Each prior's strength γ was searched on the same validation rows. {shares}"
    tried = counted(len(model.search_.gammas), "strength")
    text = f"Validation compared {tried}{' that were given' * bool(n_given)}"
    if not model.search_.has_benefit:
        return f"{text}, and the weakest did as well as the best, within the noise."
    return f"{text}."


def _rule(analysis: Analysis) -> str | None:
    model, search = analysis.model, analysis.model.search_
    if model.rule != "1se" or not search or len(search.gammas) == 1 or is_kept(model):
        return None
    rule = "the strongest γ whose error is within one standard error of the lowest"
    if is_blend(model):
        return f"By the one-standard-error rule, no member is weaker than {rule}."
    return (
        f"The one-standard-error rule took {rule}. The lowest was at γ = "
        f"{search.gammas[search.best_index]:.3g}."
    )


def loss(analysis: Analysis) -> str:
    likelihood: Any = analysis.tested.likelihood
    match likelihood:
        case Tweedie(power):
            name = f"{likelihood.name.capitalize()} deviance"
            name += f" with power {power:g}" * (likelihood.name == "tweedie")
            return f"The loss is the {name}, with a log link, so every prediction is above zero."
        case Huber(delta):
            return f"The loss is Huber's, so a miss beyond {number(delta)} pulls no harder."
        case Quantile(level):
            return f"The loss is the pinball loss, which aims at the {level:g} quantile."
    if likelihood.has_classes:
        return "The loss is log-loss, so the model predicts each class's probability."
    return "The loss is squared error, so the model predicts the mean."


def rows(analysis: Analysis) -> list[str]:
    """What --group, --time, --weight and --exposure did."""
    roles, sentences = analysis.table.roles, list[str]()
    splits = "validation" if analysis.method == "file" else "validation and the test"
    if roles.time:
        series = f", and each {roles.group} is a series of its own" if roles.group else ""
        sentences.append(
            f"In {splits}, later rows by {roles.time} were predicted from earlier ones{series}."
        )
    elif roles.group:
        sentences.append(
            f"In {splits}, all rows of one {roles.group} stayed on one side, so the errors there "
            f"are those of a {roles.group} that the model has not seen."
        )
    if roles.weight:
        sentences.append(
            f"Each row counts as often as {roles.weight} says, in the fit and in every score."
        )
    if roles.exposure:
        sentences.append(
            f"The model fits the rate, {roles.target} per unit of {roles.exposure}, with "
            f"{roles.exposure} as each row's weight."
        )
    return sentences


def test(analysis: Analysis) -> str:
    """Where the test error comes from."""
    tested, roles = counted(len(analysis.tested.weights), "row"), analysis.table.roles
    if analysis.method == "file":
        return f"Tested on {tested} of the test file, which played no part in the saved model."
    tested = f"the latest {tested}" if roles.time else tested
    if analysis.method == "nested":
        return (
            f"The table is small, so nested cross-validation tested {tested}, each by a model "
            "chosen without it. The saved model is chosen on all rows."
        )
    text = f"Tested on {tested}, set aside before any choice."
    return text + " Once scored, they went back into the saved model's fit." * (
        not is_kept(analysis.model)
    )


def intervals(analysis: Analysis) -> str | None:
    if (coverage := analysis.tested.coverage) is None:
        return None
    return f"The {COVERAGE:.0%} prediction intervals held {coverage.value:.0%} of the test rows."
