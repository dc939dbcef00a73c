"""Settings for a short-lived process that is all Hooke's own. The library never uses them."""

import gc
import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

_UNUSED_BY_FITTING = ("pandas", "scipy.stats")


def tune_memory() -> None:
    # Collecting garbage among the libraries' many objects would take a fifth of a small job's time.
    gc.set_threshold(2_000_000, 100)
    # Once it has freed a block this large, glibc reuses smaller ones. Otherwise it would return
    # each temporary array to the system, and page faults would take a tenth of the time.
    bytes(31 << 20)


def import_sklearn() -> None:
    """Without the modules that are two thirds of its loading time. They load if they are used."""
    stand_ins = {name: ModuleType(name) for name in _UNUSED_BY_FITTING if name not in sys.modules}

    def withdraw() -> None:
        for name, stand_in in stand_ins.items():
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]

    def real_attribute(name: str, attribute: str) -> Any:
        withdraw()
        return getattr(import_module(name), attribute)

    for name, stand_in in stand_ins.items():
        vars(stand_in)["__getattr__"] = partial(real_attribute, name)
    sys.modules.update(stand_ins)
    try:
        import_module("sklearn")
    finally:
        withdraw()
