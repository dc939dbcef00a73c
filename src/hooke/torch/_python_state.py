"""A snapshot of the Python values that a training step can read, to see if any has changed."""

import pickle
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_OPAQUE = ("numpy", "random", "itertools", "collections")
"""Their counters, random generators and arrays keep their state out of sight."""
_MOST_ITEMS = 10_000
"""A longer list or array is data, and only its length is noted."""


def python_state(roots: Iterable[Any], ignored: Iterable[Any], device: torch.device) -> list[Any]:
    """The values that `roots` lead to, through attributes, closures and the user's globals."""
    found: list[Any] = []
    waiting, seen = list(roots), {id(value): value for value in ignored}
    while waiting:
        value = waiting.pop()
        if type(value) in _PLAIN:
            found.append(value)
        elif isinstance(value, Tensor):
            # A graph reads a tensor on its device afresh, at the address that it recorded.
            changes = value.device.type != device.type and value._version
            found.append((id(value), value.requires_grad, changes))
        elif id(value) not in seen:
            seen[id(value)] = value
            waiting.extend(_contents(value))
    return found


def _contents(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple | set):
        yield len(value)
        if len(value) <= _MOST_ITEMS:
            yield from value.values() if isinstance(value, Mapping) else value
    elif isinstance(value, FunctionType):
        yield value.__defaults__
        yield from vars(value).values()
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # a variable that is not yet assigned
                yield cell.cell_contents
        if not _is_library(value.__module__):
            yield from map(value.__globals__.get, value.__code__.co_names)
    elif isinstance(value, MethodType):
        yield from (value.__self__, value.__func__)
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, type):
        if not _is_library(value.__module__):
            yield from (*vars(value).values(), *value.__bases__)
    elif isinstance(value, ModuleType):
        if not _is_library(value.__name__):
            yield from (item for item in vars(value).values() if type(item) in _PLAIN)
    elif type(value).__module__.partition(".")[0] in _OPAQUE:
        if not isinstance(value, np.ndarray) or value.size <= _MOST_ITEMS:
            with suppress(TypeError, pickle.PicklingError):
                yield repr(value) if type(value).__module__ == "itertools" else pickle.dumps(value)
    elif type(value).__module__ == "types" or not _is_standard(type(value).__module__):
        yield type(value)
        yield from getattr(value, "__dict__", {}).values()


def _is_standard(module_name: str) -> bool:
    return module_name.partition(".")[0] in sys.stdlib_module_names


@cache
def _is_library(module_name: str | None) -> bool:
    """Installed code is taken to keep no counters in its globals or on its classes."""
    name = module_name or ""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return _is_standard(name) or name.startswith("hooke.") or "-packages" in file
