"""`hooke.load`."""

from dataclasses import replace
from typing import Any

from hooke._storage import PathLike
from hooke.estimators import _files as files
from hooke.estimators._linear import LinearClassifier, LinearRegressor
from hooke.estimators._mlp import MLPClassifier, MLPRegressor
from hooke.penalties import Penalty

AnyEstimator = MLPRegressor | MLPClassifier | LinearRegressor | LinearClassifier
_CLASSES: dict[str, Any] = dict(zip(files.ESTIMATORS, AnyEstimator.__args__, strict=True))


def load(path: PathLike) -> AnyEstimator:
    """Open a model written by ``save``, in any released format. No code from the file is run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    MLPRegressor, MLPClassifier, LinearRegressor or LinearClassifier
        Fitted, with the arguments that it was saved with.

    Raises
    ------
    ValueError
        If the file is damaged, or comes from a newer Hooke.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     LinearRegressor(gamma=0.0).fit([[0], [1]], [1, 3]).save(f"{folder}/model.hooke")
    ...     load(f"{folder}/model.hooke").predict([[2]]).round(6)
    array([5.])
    """
    return _as_estimator(files.read(path))


def _as_estimator(saved: files.Saved) -> Any:
    estimator, model = _CLASSES[saved.estimator](), saved.model
    known = estimator.get_params(deep=False)
    estimator.set_params(
        **{name: value for name, value in saved.arguments.items() if name in known}
    )
    if isinstance(penalty := estimator.penalty, Penalty):
        if isinstance(mean := getattr(penalty, "mean", None), files.Saved):
            penalty.set_params(mean=_as_estimator(mean))
        if penalty.name == model.record.penalty:
            model = replace(model, record=replace(model.record, penalty=penalty))
    estimator.model_ = model
    return estimator
