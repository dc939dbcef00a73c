"""Exact leave-one-out for ridge, at every strength from one pass over the rows."""

from collections.abc import Iterator

import numpy as np

from hooke._common import Floats, row_blocks
from hooke._statistics import standard_error
from hooke.linear._design import Design
from hooke.linear._spectrum import Spectrum
from hooke.search import Score

_MOST_KEPT = 1 << 22
"""Residuals are kept for `held_out` if they number fewer, or fewer than half the inputs' cells."""
_INTERPOLATED = 1e-9
"""Least squares passes through a row whose leverage is this close to 1."""


def leave_one_out(
    design: Design, spectrum: Spectrum, gammas: Floats, copies: Floats
) -> list[Score]:
    """A score's model is its residuals over a common size, and that size; or None."""
    sums, shape = np.zeros((2, len(gammas))), (len(gammas), *design.targets.T.shape)
    is_kept = len(gammas) * design.targets.size <= max(_MOST_KEPT, design.all_inputs.size / 2)
    kept = np.empty(shape if is_kept else 0, np.float32)
    size = float(design.energy.sum() / design.total) ** 0.5 or 1.0
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        for block, residuals in left_out_residuals(design, spectrum, gammas, copies, size):
            if is_kept:
                kept[..., block] = residuals
            errors, weights = np.square(residuals, out=residuals), design.weights[block]
            errors = errors[:, 0] if shape[1] == 1 else errors.sum(axis=1)
            sums += errors @ weights, np.square(errors, out=errors) @ weights
        mean, square = sums / design.total
        spreads = standard_error(square - mean**2, (1 / copies).sum()) * size**2
    train = spectrum.train_error(design, gammas)
    columns = zip((mean * size**2).tolist(), train.tolist(), spreads.tolist(), strict=True)
    return [
        Score(error, own, design.total, spread, None, (kept[k], size) if is_kept else None)
        for k, (error, own, spread) in enumerate(columns)
    ]


def left_out_residuals(
    design: Design, spectrum: Spectrum, gammas: Floats, copies: Floats, size: float = 1.0
) -> Iterator[tuple[slice, Floats]]:
    """Block by block, the residuals over `size`, of shape (strengths, outputs, rows).

    A row leaves together with its duplicates: `copies` is their total weight over its own.
    """
    (n_rows, n_outputs), own = design.targets.shape, design.weights * copies
    gammas = np.maximum(gammas, 1e-12 * spectrum.curvatures.min(initial=1.0))
    # A last strength stands for least squares. The others add what their penalty gives back, so
    # that there is no small difference of large numbers.
    lost = np.ones((len(gammas) + 1, len(spectrum.curvatures)))
    lost[:-1] = spectrum.lost(gammas).T
    amounts = lost[:, None] * (spectrum.projections.T / size)
    amounts = amounts.reshape(len(lost) * n_outputs, lost.shape[1])
    unit = spectrum.directions / np.sqrt(spectrum.curvatures)
    is_sparse = spectrum.images is None and design.all_inputs.sparse is not None
    weights_of_amounts = unit @ amounts.T if is_sparse else None
    for block in row_blocks(n_rows, max(len(amounts), len(unit)), 1 << 15, 256):
        if spectrum.images is None:
            images = ((rows := design.standardize(design.index[block])) @ unit).T
        else:
            images = spectrum.images[block].T / np.sqrt(design.weights[block])
        fitted = amounts @ images if weights_of_amounts is None else (rows @ weights_of_amounts).T
        fitted = fitted.reshape(len(lost), n_outputs, -1)
        leverages = lost @ np.square(images, out=images)
        leverages *= own[block]
        slack = 1 - leverages[-1] - own[block] * (design.fit_intercept / design.total)
        is_free = slack >= _INTERPOLATED
        residuals, divisors = fitted[:-1], leverages[:-1]
        residuals += (design.centered_targets[block].T / size - fitted[-1]) * is_free
        divisors += slack * is_free
        with np.errstate(divide="ignore", invalid="ignore"):
            residuals /= divisors[:, None]
        yield block, residuals
