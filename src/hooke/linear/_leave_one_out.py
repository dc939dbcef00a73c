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
    sums, shape = np.zeros((2, len(gammas))), (*design.targets.shape, len(gammas))
    is_kept = np.prod(shape) <= max(_MOST_KEPT, design.all_inputs.size / 2)
    kept = np.empty(shape if is_kept else 0, np.float32)
    size = float(design.energy.sum() / design.total) ** 0.5 or 1.0
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        for block, residuals in left_out_residuals(design, spectrum, gammas, copies):
            residuals *= 1 / size
            errors, weights = np.einsum("ikg,ikg->ig", residuals, residuals), design.weights[block]
            sums += weights @ errors, weights @ np.square(errors, out=errors)
            if is_kept:
                kept[block] = residuals
        mean, square = sums / design.total
        spreads = standard_error(square - mean**2, (1 / copies).sum()) * size**2
    train = spectrum.train_error(design, gammas)
    columns = zip((mean * size**2).tolist(), train.tolist(), spreads.tolist(), strict=True)
    return [
        Score(error, own, design.total, spread, None, (kept[..., k], size) if is_kept else None)
        for k, (error, own, spread) in enumerate(columns)
    ]


def left_out_residuals(
    design: Design, spectrum: Spectrum, gammas: Floats, copies: Floats
) -> Iterator[tuple[slice, Floats]]:
    """Block by block, the rows' residuals by output and strength.

    A row leaves together with its duplicates: `copies` is their total weight over its own.
    """
    n_rows, n_outputs = design.targets.shape
    gammas = np.maximum(gammas, 1e-12 * spectrum.curvatures.min(initial=1.0))
    lost, width = spectrum.lost(gammas), n_outputs * len(gammas)
    # Least squares, then what the penalty gives back: no small difference of large numbers.
    restored = (lost[:, None] * spectrum.projections[:, :, None]).reshape(len(lost), width)
    amounts = np.hstack([spectrum.projections, restored])
    lost_and_all = np.hstack([lost, np.ones((len(lost), 1))])
    if spectrum.images is None:
        unit = np.ascontiguousarray(spectrum.combine(np.diag(spectrum.curvatures**-0.5)))
    is_sparse = spectrum.images is None and design.all_inputs.sparse is not None
    weights_of_amounts = unit @ amounts if is_sparse else None
    for block in row_blocks(n_rows, max(width, 512), 1 << 19):
        weights = design.weights[block]
        if spectrum.images is None:
            images = (rows := design.standardize(design.index[block])) @ unit
        else:
            images = spectrum.images[block] / np.sqrt(weights)[:, None]
        fitted = images @ amounts if weights_of_amounts is None else rows @ weights_of_amounts
        base = design.centered_targets[block] - fitted[:, :n_outputs]
        own = weights * copies[block]
        leverages = np.square(images, out=images) @ lost_and_all
        leverages *= own[:, None]
        slack = 1 - leverages[:, -1] - own * (design.fit_intercept / design.total)
        base[slack < _INTERPOLATED], slack[slack < _INTERPOLATED] = 0, 0
        residuals = fitted[:, n_outputs:].reshape(len(base), n_outputs, -1) + base[:, :, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            residuals /= (leverages[:, :-1] + slack[:, None])[:, None]
        yield block, residuals
