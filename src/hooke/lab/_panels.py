"""Each panel's controls, and the plots and numbers that answer them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hooke import experiments, plots, theory
from hooke.experiments import GAMMAS, GRID

Words = Mapping[str, str]
Draw = Callable[[Any], Any]
View = tuple[list[Draw], Mapping[str, Any]]


class Panel(NamedTuple):
    show: Callable[..., View]
    controls: dict[str, tuple[Sequence[Any], Any]]
    """For each argument of `show`: its values, and the one to start from."""


PANELS: dict[str, Panel] = {}
_NOISE = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6), 0.3
_SAMPLE = range(1, 21), 1


def _panel(**controls: tuple[Sequence[Any], Any]) -> Callable[[Any], Any]:
    return lambda show: PANELS.setdefault(show.__name__, Panel(show, controls)).show


def _decades(first: int, last: int) -> list[float]:
    """1, 3, 10, 30, …"""
    return [float(f"{digit}e{power}") for power in range(first, last + 1) for digit in (1, 3)][:-1]


def _fits(words: Words, lines: Mapping[str, Any], **options: Any) -> Draw:
    options = {"ylim": (-2.3, 2.3), "corner": "upper left"} | options
    options["points"] = {words[name]: xt for name, xt in options.get("points", {}).items()}
    return partial(plots.curves, GRID, _named(words, lines), xlabel="x", ylabel="t", **options)


def _by_strength(
    words: Words, gammas: Any, lines: Mapping[str, Any], ylabel: str, **options: Any
) -> Draw:
    labels: Any = {"xlabel": words["gamma"], "ylabel": words[ylabel], "log": "x"}
    return partial(plots.curves, gammas, _named(words, lines), **labels | options)


def _named(words: Words, lines: Mapping[str, Any]) -> dict[str, Any]:
    return {words[name]: line for name, line in lines.items()}


@_panel(
    gamma=(_decades(-8, 2), 1e-6),
    degree=(range(1, 13), 9),
    noise=_NOISE,
    points=((6, 10, 15, 30, 60, 100), 10),
    sample=_SAMPLE,
)
def polynomial(
    words: Words, gamma: float, degree: int, noise: float, points: int, sample: int
) -> View:
    setting = int(degree), noise, int(points), int(sample) - 1
    fit, search = experiments.fit_polynomial(gamma, *setting), experiments.error_curves(*setting)
    lines = {"fit": fit.curve, "truth": experiments.truth(GRID)}
    errors = {"validation": search.validation_error, "training": search.train_error}
    draws: list[Draw] = [
        _fits(words, lines, points={"data": experiments.sample(setting[2], noise, setting[3])}),
        partial(
            plots.bars,
            range(1, int(degree) + 1),
            abs(fit.coefficients),
            xlabel=words["power"],
            ylabel=words["coefficient"],
            ylim=(0.01, 1000),
            log=True,
        ),
        _by_strength(words, GAMMAS, errors, "error", ylim=(0, 1), mark=gamma),
    ]
    return draws, fit._asdict()


@_panel(gamma=(_decades(-8, 2), 1e-5), noise=_NOISE)
def variance(words: Words, gamma: float, noise: float) -> View:
    gammas = GAMMAS[::2]
    spread = experiments.bias_and_variance(gamma, noise)
    bias, scatter, used = np.transpose(
        [experiments.bias_and_variance(g, noise)[2:] for g in gammas]
    )
    lines = {"mean_fit": spread.mean_curve, "truth": experiments.truth(GRID)}
    parts = {"total": bias + scatter, "squared_bias": bias, "variance": scatter}
    counts = {"effective": used, "nominal": np.full_like(used, 9)}
    draws = [
        _fits(words, lines, faint=spread.curves[:, :12]),
        _by_strength(
            words, gammas, parts, "error", ylim=(0, 0.55), mark=gamma, corner="upper center"
        ),
        _by_strength(
            words, gammas, counts, "parameters", ylim=(0, 10), mark=gamma, corner="lower left"
        ),
    ]
    return draws, spread._asdict()


@_panel(weight=(_decades(-1, 2), 1.0), gamma=(_decades(-5, 1), 1e-4))
def neuron(words: Words, weight: float, gamma: float) -> View:
    network, response = experiments.small_network(gamma), experiments.neuron(weight)
    lines = {"network": network.curve, "truth": experiments.truth(GRID)}
    draws: list[Draw] = [
        partial(
            plots.curves,
            GRID,
            {f"tanh({weight:g}·x)": response},
            xlabel="x",
            ylabel=words["output"],
            ylim=(-1.1, 1.1),
            corner="upper left",
        ),
        _fits(words, lines, points={"data": experiments.sample()}),
    ]
    return draws, network._asdict() | {"response": response[-1]}


@_panel(
    rate=(_decades(-2, 0), 0.1),
    gamma=(_decades(-3, 0)[:-1], 0.01),
    convention=(("sum", "half"), "sum"),
)
def decay(words: Words, rate: float, gamma: float, convention: str) -> View:
    run = experiments.decay(rate, gamma, convention)
    labels: Any = {"xlabel": words["steps"], "ylabel": words["weight"], "ylim": (0, 2.1)}
    draws: list[Draw] = [
        partial(
            plots.curves, run.steps, {words["unpaid"]: run.unpaid}, mark=run.half_life, **labels
        ),
        partial(plots.curves, run.steps, {words["paid"]: run.paid}, **labels),
    ]
    return draws, run._asdict() | {"settled": run.paid[-1]}


@_panel(
    rows=((1, 2, 4, 8, 16, 32, 64, 128), 4),
    noise=((0.5, 1, 2, 4), 2),
    prior_width=((0.25, 0.5, 1, 2, 4, 1000), 1),
)
def springs(words: Words, rows: int, noise: float, prior_width: float) -> View:
    found = experiments.two_springs(rows, noise, prior_width)
    bells = {name: getattr(found, name) for name in ("posterior", "likelihood", "prior")}
    counts = np.geomspace(1, 128, 50)
    estimates = {
        "estimate": theory.one_weight_estimate(2.0, counts, found.gamma),
        "data_mean": np.full(50, 2.0),
    }
    draws: list[Draw] = [
        partial(
            plots.curves,
            found.weights,
            _named(words, bells),
            xlabel=words["weight"],
            ylabel=words["density"],
            ylim=(0, 1.05),
            corner="upper left",
        ),
        partial(
            plots.curves,
            counts,
            _named(words, estimates),
            xlabel=words["rows"],
            ylabel=words["weight"],
            ylim=(0, 2.2),
            log="x",
            mark=rows,
            corner="lower right",
        ),
    ]
    return draws, found._asdict()


@_panel(
    gamma=((0.1, 0.2, 0.5, 1, 1.5, 2, 3, 4), 1),
    correlation=((0, 0.25, 0.5, 0.75, 0.9), 0.5),
    penalty=(("l2", "ellipse", "l1"), "l2"),
)
def contours(words: Words, gamma: float, correlation: float, penalty: str) -> View:
    found = experiments.two_weights(
        "prior" if penalty == "ellipse" else penalty, gamma, correlation
    )
    labels = [words[name] for name in ("equal_error", "equal_penalty", "no_penalty", "solution")]
    shares, l2, l1 = experiments.twin_costs()

    def geometry(ax: Any) -> None:
        plots.error_contours(*found[:5], ax, labels).set(xlim=(-3.4, 4), ylim=(-2.2, 2.6))

    twins = partial(
        plots.curves,
        shares,
        {"L2": l2, "L1": l1},
        xlabel=words["twin"],
        ylabel=words["penalty"],
        ylim=(0, 1.1),
        corner="lower left",
    )
    return [geometry, twins], found._asdict()


@_panel(gamma=(_decades(-1, 4), 10.0))
def paths(words: Words, gamma: float) -> View:
    draws, zeros = [], {}
    for penalty in ("l1", "l2"):
        gammas, weights = experiments.sparse_paths(penalty)
        lines = {f"w{'₁₂₃'[j]}": weights[:, j] for j in range(3)}
        labels: Any = {
            "xlabel": words["gamma"],
            "ylabel": f"{words['weight']}, {penalty.upper()}",
            "log": "x",
        }
        draws.append(
            partial(
                plots.curves,
                gammas,
                lines,
                ylim=(-1.8, 2.8),
                faint=weights[:, 3:],
                mark=gamma,
                **labels,
            )
        )
        zeros[penalty] = int((experiments.sparse_fit(penalty, gamma) == 0).sum())
    return list(draws), zeros


@_panel(step=(range(1, 7), 1), choose_by=(("validation", "training"), "validation"), sample=_SAMPLE)
def choosing(words: Words, step: int, choose_by: str, sample: int) -> View:
    found = experiments.choose_gamma(choose_by == "training", int(sample) - 1)
    points = {"training": found.train, "validation": found.validation} | (
        {"test": found.test} if step == 6 else {}
    )
    lines = {} if step < 4 else {"fit": found.chosen_curve if step == 4 else found.refitted_curve}
    known = {
        "validation": (3, found.search.validation_error),
        "training": (2, found.search.train_error),
    }
    errors = {
        name: curve if step >= since else curve * np.nan for name, (since, curve) in known.items()
    }
    draws = [
        _fits(words, lines, points=points, faint=found.candidates if step in (2, 3) else None),
        _by_strength(
            words,
            GAMMAS,
            errors,
            "error",
            ylim=(0, 1),
            mark=found.gamma if step > 3 else None,
        ),
    ]
    return draws, {"step": words[f"step{int(step)}"].format(**found._asdict())}


@_panel(
    steps=([int(count) for count in _decades(0, 7)], 100), rate=((0.001, 0.003, 0.01, 0.03), 0.01)
)
def stopping(words: Words, steps: int, rate: float) -> View:
    found, curvatures = experiments.stop_early(rate, int(steps)), np.logspace(-7, 1, 120)
    lines = {"stopped": found.stopped_curve, "penalised": found.penalised_curve}
    kept = {
        "stopped": theory.early_stopping_shrinkage(curvatures, rate, steps),
        "penalised": theory.shrinkage(curvatures, found.gamma),
    }
    draws = [
        _fits(words, lines, points={"data": experiments.sample()}),
        _by_strength(
            words,
            curvatures,
            kept,
            "share_kept",
            xlabel=words["curvature"],
            ylim=(0, 1.05),
            corner="upper left",
        ),
    ]
    return draws, found._asdict()


@_panel(gamma=(_decades(-2, 2), 3.0), ratio=((0.001, 0.01, 0.1, 1, 10, 100, 1000), 1))
def layers(words: Words, gamma: float, ratio: float) -> View:
    dragged, network = experiments.penalised_bias(gamma), experiments.layered_network(ratio)
    biases = {"free_bias": dragged.free_curve, "penalised_bias": dragged.penalised_curve}
    lines = {"network": network.curve, "truth": experiments.truth(GRID)}
    draws: list[Draw] = [
        _fits(words, biases, points={"data": dragged.points}, ylim=(0, 9)),
        _fits(words, lines, points={"data": experiments.sample()}),
        partial(
            plots.bars,
            [1, 2, 3],
            network.layer_sizes,
            xlabel=words["layer"],
            ylabel=words["layer_size"],
            ylim=(0, 14),
        ),
    ]
    return draws, {"shift": dragged.shift, "train_error": network.train_error}
