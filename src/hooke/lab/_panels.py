"""Each panel's controls, and the plots and numbers that answer them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from hooke import experiments, plots, theory
from hooke.experiments import GAMMAS, GRID
from hooke.lab._drawing import Draw, Words, bars, chart, fits, holding, holding_decades

Value = float | str
View = tuple[list[Draw], Mapping[str, Any]]
"""A panel's plots, and the numbers for its readout."""


class Control(NamedTuple):
    """A slider if its values are numbers, and otherwise a set of radio buttons."""

    values: Sequence[Value]
    start: Value


class Panel(NamedTuple):
    show: Callable[..., View]
    controls: dict[str, Control]
    """One for each argument of `show` after the words."""


PANELS: dict[str, Panel] = {}
_NOISE = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6), 0.3
_SAMPLE = range(1, 21), 1
_TRUTH = experiments.truth(GRID)
_DATA = {"data": experiments.sample()}


def _panel(**controls: tuple[Sequence[Value], Value]) -> Callable[[Callable[..., View]], None]:
    def register(show: Callable[..., View]) -> None:
        PANELS[show.__name__] = Panel(show, {k: Control(*given) for k, given in controls.items()})

    return register


def _decades(first: int, last: int) -> list[float]:
    """1, 3, 10, 30, …"""
    return [float(f"{digit}e{power}") for power in range(first, last + 1) for digit in (1, 3)][:-1]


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
    setting = degree, noise, points, sample - 1
    fit, search = experiments.fit_polynomial(gamma, *setting), experiments.error_curves(*setting)
    data = {"data": experiments.sample(points, noise, sample - 1)}
    wildest, sizes = experiments.fit_polynomial(GAMMAS[0], *setting).curve, abs(fit.coefficients)
    errors = {"validation": search.validation_error, "training": search.train_error}
    return [
        fits(words, {"fit": fit.curve, "truth": _TRUTH}, points=data, room_for=wildest),
        bars(
            words,
            sizes,
            ("power", "coefficient"),
            ylim=holding_decades((1e-4, 1e4), sizes),
            log=True,
        ),
        chart(words, GAMMAS, errors, ("gamma", "error"), (0, 1), log="x", mark=gamma),
    ], fit._asdict()


@_panel(gamma=(_decades(-8, 2), 1e-5), noise=_NOISE)
def variance(words: Words, gamma: float, noise: float) -> View:
    gammas, n_shown = GAMMAS[::2], 12
    spread = experiments.bias_and_variance(gamma, noise)
    bias, scatter, used = np.transpose(
        [experiments.bias_and_variance(other, noise)[2:] for other in gammas]
    )
    lines = {"mean_fit": spread.mean_curve, "truth": _TRUTH}
    parts = {"total": bias + scatter, "squared_bias": bias, "variance": scatter}
    counts = {"effective": used, "nominal": np.full_like(used, 9)}
    return [
        fits(words, lines, (-3, 3), faint=spread.curves[:, :n_shown]),
        chart(words, gammas, parts, ("gamma", "error"), (0, 0.6), log="x", mark=gamma),
        chart(words, gammas, counts, ("gamma", "parameters"), (0, 10), log="x", mark=gamma),
    ], spread._asdict()


@_panel(weight=(_decades(-1, 2), 1.0), gamma=(_decades(-5, 1), 1e-4))
def neuron(words: Words, weight: float, gamma: float) -> View:
    network, response = experiments.small_network(gamma), experiments.neuron(weight)
    return [
        chart(words, GRID, {"tanh(wx)": response}, ("x", "output"), (-1, 1)),
        fits(words, {"network": network.curve, "truth": _TRUTH}, points=_DATA),
    ], network._asdict() | {"response": response[-1]}


@_panel(
    rate=(_decades(-2, 0), 0.1),
    gamma=(_decades(-3, 0)[:-1], 0.01),
    convention=(("sum", "half"), "sum"),
)
def decay(words: Words, rate: float, gamma: float, convention: theory.Convention) -> View:
    steps = np.unique(np.geomspace(1, 1e6, 200).round())
    run = experiments.decay(rate, gamma, convention, steps)
    paid = {"paid": run.paid, "balance": np.full_like(steps, run.balance)}
    labels = "steps", "weight"
    return [
        chart(words, steps, {"unpaid": run.unpaid}, labels, (0, 2), log="x", mark=run.half_life),
        chart(words, steps, paid, labels, (0, 2), log="x"),
    ], run._asdict()


@_panel(
    rows=((1, 2, 4, 8, 16, 32, 64, 128), 4),
    noise=((0.5, 1, 2, 4), 2),
    prior_width=((0.25, 0.5, 1, 2, 4, 1000), 1),
)
def springs(words: Words, rows: int, noise: float, prior_width: float) -> View:
    mean, counts = 2.0, np.geomspace(1, 128, 50)
    found = experiments.two_springs(rows, noise, prior_width, mean)
    bells = {name: getattr(found, name) for name in ("posterior", "likelihood", "prior")}
    estimates = {
        "estimate": theory.one_weight_estimate(mean, counts, found.gamma),
        "data_mean": np.full_like(counts, mean),
    }
    return [
        chart(words, found.weights, bells, ("weight", "density"), (0, 1)),
        chart(words, counts, estimates, ("rows", "weight"), (0, 2.1), log="x", mark=rows),
    ], found._asdict()


@_panel(
    gamma=((0.1, 0.2, 0.5, 1, 1.5, 2, 2.5, 3, 4), 2.5),
    correlation=((0, 0.25, 0.5, 0.75, 0.9), 0.25),
    penalty=(("l2", "ellipse", "l1"), "l1"),
)
def contours(
    words: Words, gamma: float, correlation: float, penalty: Literal["l2", "ellipse", "l1"]
) -> View:
    found = experiments.two_weights(
        "prior" if penalty == "ellipse" else penalty, gamma, correlation
    )
    labels = [words[name] for name in ("equal_error", "equal_penalty", "no_penalty", "solution")]
    shares, l2, l1 = experiments.twin_costs()
    across, up = np.vstack([*found.contours, found.boundary, found.path]).T

    def geometry(ax: Axes) -> None:
        plots.error_contours(*found[:5], ax, labels)
        ax.set(xlim=holding((-2.2, 4), across), ylim=holding((-1.8, 2.4), up))

    twins = chart(words, shares, {"L2": l2, "L1": l1}, ("twin", "penalty"), (0, 1.1))
    return [geometry, twins], found._asdict()


@_panel(gamma=(_decades(-1, 4), 10.0))
def paths(words: Words, gamma: float) -> View:
    draws, zeros = [], {}
    for penalty in ("l1", "l2"):
        gammas, weights = experiments.sparse_paths(penalty)
        lines = dict(zip(("w₁", "w₂", "w₃"), weights.T, strict=False))
        labels = "gamma", f"{words['weight']}, {words[penalty]}"
        noise = weights[:, len(lines) :]
        draws.append(
            chart(words, gammas, lines, labels, (-1.8, 2.8), log="x", faint=noise, mark=gamma)
        )
        zeros[penalty] = np.sum(experiments.sparse_fit(penalty, gamma) == 0)
    return draws, zeros


@_panel(step=(range(1, 7), 1), choose_by=(("validation", "training"), "validation"), sample=_SAMPLE)
def choosing(words: Words, step: int, choose_by: str, sample: int) -> View:
    found = experiments.choose_gamma(choose_by == "training", sample - 1)
    points = {"training": found.train, "validation": found.validation}
    if step == 6:
        points["test"] = found.test
    lines = {} if step < 4 else {"fit": found.chosen_curve if step == 4 else found.refitted_curve}
    candidates = found.candidates if step in (2, 3) else None
    validation, training = found.search.validation_error, found.search.train_error
    errors = {
        "validation": np.where(step >= 3, validation, np.nan),
        "training": np.where(step >= 2, training, np.nan),
    }
    chosen = found.gamma if step >= 4 else None
    samples = np.array(_SAMPLE[0])
    tally = experiments.tally_choices(len(samples))
    tests = {"by_validation": tally.by_validation, "by_training": tally.by_training}
    dots = {name: (samples, error) for name, error in tests.items()}
    axes = "gamma", "error"
    return [
        fits(words, lines, points=points, faint=candidates, room_for=found.candidates),
        chart(words, GAMMAS, errors, axes, (0, 1), log="x", mark=chosen, room_for=validation),
        chart(words, samples, {}, ("sample", "test_error"), (0, 0.6), points=dots, mark=sample),
    ], found._asdict() | tally._asdict() | {"step": step, "samples": len(samples)}


@_panel(steps=(_decades(0, 7), 100), rate=((0.001, 0.003, 0.01, 0.03), 0.01))
def stopping(words: Words, steps: float, rate: float) -> View:
    found, curvatures = experiments.stop_early(rate, int(steps)), np.logspace(-7, 1, 120)
    lines = {"stopped": found.stopped_curve, "penalised": found.penalised_curve}
    kept = {
        "stopped": theory.early_stopping_shrinkage(curvatures, rate, steps),
        "penalised": theory.shrinkage(curvatures, found.gamma),
    }
    return [
        fits(words, lines, points=_DATA),
        chart(words, curvatures, kept, ("curvature", "share_kept"), (0, 1), log="x"),
    ], found._asdict()


@_panel(gamma=(_decades(-3, 1), 0.3), ratio=((0.001, 0.01, 0.1, 1, 10, 100, 1000), 1))
def layers(words: Words, gamma: float, ratio: float) -> View:
    dragged = experiments.penalised_bias(gamma, offset=20)
    network = experiments.layered_network(ratio, gamma)
    biases = {"free_bias": dragged.free_curve, "penalised_bias": dragged.penalised_curve}
    sizes = network.layer_sizes
    return [
        fits(words, biases, (16, 22), points={"data": dragged.points}),
        fits(words, {"network": network.curve, "truth": _TRUTH}, points=_DATA),
        bars(words, sizes, ("layer", "layer_size"), ylim=(0, holding((0, 8), sizes)[1])),
    ], {"shift": dragged.shift, "train_error": network.train_error}


@_panel(
    jump=((0, 0.5, 1, 2, 3), 2),
    wave=((0, 0.25, 0.5, 1), 0),
    noise=_NOISE,
    points=((15, 30, 60, 100), 60),
    sample=_SAMPLE,
)
def priors(words: Words, jump: float, wave: float, noise: float, points: int, sample: int) -> View:
    found = experiments.compare_priors(jump, wave, noise, points, sample - 1)
    options = {"points": {"data": found.points}, "room_for": list(found.curves.values())}
    draws = [
        fits(words, {name: curve, "truth": found.truth}, (-2.5, 2.5), **options)
        for name, curve in found.curves.items()
    ]
    percent = {name: round(100 * share) for name, share in found.shares.items()}
    return draws, {"share": percent, "error": found.errors}
