"""Starting JAX without taking a GPU's memory, and choosing between the GPU and the CPU."""

import os
import threading
from functools import cache
from typing import Any

import jax

from hooke._threads import check_jax_survived

_GPU_REPAYS = 3e11
"""Below this many operations in a search, compiling for a GPU takes longer than the CPU."""
_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_starting = threading.Lock()


@cache
def _start() -> None:
    """Unless the user says otherwise, JAX would take three quarters of each GPU as it starts."""
    with _starting:
        is_set = _PREALLOCATE in os.environ
        os.environ.setdefault(_PREALLOCATE, "false")
        try:
            jax.devices()
        finally:
            if not is_set:
                del os.environ[_PREALLOCATE]


def device(on_gpu: bool) -> Any:
    check_jax_survived()
    _start()
    return jax.devices("gpu" if on_gpu else "cpu")[0]


def stacking_memory(asked: str, work: float) -> int:
    """The GPU memory to stack networks in, or 0 to train them one by one on the CPU."""
    if asked == "cpu" or (asked == "auto" and work < _GPU_REPAYS):
        return 0
    device(on_gpu=False)
    if jax.default_backend() == "gpu":
        return int((device(on_gpu=True).memory_stats() or {}).get("bytes_limit", 1 << 31))
    if asked == "gpu":
        raise ValueError("device='gpu', but JAX sees no GPU. Install Hooke with its 'gpu' extra.")
    return 0


def is_out_of_memory(error: Exception) -> bool:
    # JAX has one class for all its runtime errors, and starts the message with the status code.
    return isinstance(error, jax.errors.JaxRuntimeError) and "RESOURCE_EXHAUSTED" in str(error)
