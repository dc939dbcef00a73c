"""Limits on BLAS threads that concurrent fits can share, and what a fork leaves broken."""

import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders: Counter[Any] = Counter()
_threads_before: dict[Any, int] = {}
_forked_from_jax = False


@cache
def _blas_libraries(has_scipy: bool) -> list[Any]:
    """The search is slow, so it is repeated only when SciPy's own BLAS may have been loaded."""
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_blas_thread(only_scipy: bool = False) -> Iterator[None]:
    """For tasks that already fill the cores, against which BLAS threads would only spin.

    SciPy's wheels bring a second BLAS, whose threads spin against NumPy's if calls alternate.
    The limit is process-wide, so the last holder to leave is the one that lifts it.
    """
    found = _blas_libraries("scipy.linalg" in sys.modules)
    libraries = {b.filepath: b for b in found if "scipy.libs" in b.filepath or not only_scipy}
    with _lock:
        for path, library in libraries.items():
            if not _holders[path]:
                _threads_before[path] = library.num_threads
                library.set_num_threads(1)
            _holders[path] += 1
    try:
        yield
    finally:
        with _lock:
            for path, library in libraries.items():
                _holders[path] -= 1
                if not _holders[path]:
                    library.set_num_threads(_threads_before[path])


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None
) -> list[Result]:
    """For NumPy work on blocks of rows. `n_jobs` is read as joblib reads it."""
    if len(items) < 2:
        return [function(item) for item in items]
    from joblib import cpu_count

    count = max(cpu_count() + 1 + n_jobs, 1) if n_jobs and n_jobs < 0 else n_jobs or 1
    with one_blas_thread(), ThreadPoolExecutor(count) as threads:
        return list(threads.map(function, items))


def one_ahead[Item](items: Iterable[Item]) -> Iterator[Item]:
    """The same items, each made in another thread while the one before it is in use."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(lambda: next(remaining, None))
        while (item := coming.result()) is not None:
            coming = thread.submit(lambda: next(remaining, None))
            yield item


def check_jax_survived() -> None:
    if _forked_from_jax:
        raise RuntimeError(
            "This process was forked after JAX had started, and JAX's threads do not survive a "
            "fork, so a network cannot be fitted here. Predicting works. To fit, start workers "
            "with multiprocessing.get_context('spawn') or joblib."
        )


def _after_fork() -> None:
    global _lock, _forked_from_jax
    _lock = threading.Lock()  # another thread may have held it
    bridge = sys.modules.get("jax._src.xla_bridge")
    _forked_from_jax = bool(getattr(bridge, "_backends", None))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
