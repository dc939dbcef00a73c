"""Weight regularisation, with the strength chosen by validation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hooke import plots, theory
    from hooke._common import DataWarning, HookeWarning
    from hooke.conventions import convert, convert_elastic_net
    from hooke.estimators.files import load
    from hooke.estimators.linear import LinearClassifier, LinearRegressor
    from hooke.estimators.mlp import MLPClassifier, MLPRegressor
    from hooke.penalties import L1, L2, ElasticNet, GaussianPrior, InputSparsity, Penalty
    from hooke.search import SearchResult
    from hooke.tables.column import Spelling

__version__ = "0.1.0"
__all__ = [
    "L1",
    "L2",
    "DataWarning",
    "ElasticNet",
    "GaussianPrior",
    "HookeWarning",
    "InputSparsity",
    "LinearClassifier",
    "LinearRegressor",
    "MLPClassifier",
    "MLPRegressor",
    "Penalty",
    "SearchResult",
    "Spelling",
    "convert",
    "convert_elastic_net",
    "load",
    "plots",
    "theory",
]

# Names load on first use, so that a command imports only the libraries that it needs.
_HOMES = {
    "_common": ("DataWarning", "HookeWarning"),
    "conventions": ("convert", "convert_elastic_net"),
    "estimators.files": ("load",),
    "estimators.linear": ("LinearClassifier", "LinearRegressor"),
    "estimators.mlp": ("MLPClassifier", "MLPRegressor"),
    "penalties": ("L1", "L2", "ElasticNet", "GaussianPrior", "InputSparsity", "Penalty"),
    "search": ("SearchResult",),
    "tables.column": ("Spelling",),
}


def __getattr__(name: str) -> Any:
    if name in ("experiments", "plots", "theory", "torch"):
        return import_module(f"hooke.{name}")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"hooke.{module}"), name)
    raise AttributeError(f"module 'hooke' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
