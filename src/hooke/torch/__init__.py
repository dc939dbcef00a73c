"""Regularise and tune any PyTorch module. Here a strength means ``loss + strength · R(w)``."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "hooke.torch needs PyTorch. In Hooke's folder, run: pip install '.[torch]'", name="torch"
    )

from hooke.torch._audit import Audit, audit
from hooke.torch._regularize import Regularizer, regularize
from hooke.torch._selection import param_groups
from hooke.torch._shrink import shrink
from hooke.torch._tune import Tuned, tune

__all__ = ["Audit", "Regularizer", "Tuned", "audit", "param_groups", "regularize", "shrink", "tune"]
