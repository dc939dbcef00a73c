"""Running tasks through joblib, with a progress bar and a prompt stop."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from multiprocessing import RawValue
from numbers import Integral
from typing import Any, Self

import joblib
from joblib.parallel import LokyBackend, ThreadingBackend, get_active_backend

from hooke._threads import one_blas_thread
from hooke.search._cluster import Cluster
from hooke.search._forks import Forks

_task = threading.local()


@dataclass
class _Signal:
    """Shared by the threads of one fit. A worker in another process gets an inert copy."""

    value: bool = False
    """Whether to stop."""


class _Interrupted(Exception):
    pass


def stop_if_interrupted() -> None:
    """Call this often in a long task: Ctrl-C reaches only the main thread."""
    if (signal := getattr(_task, "signal", None)) and signal.value:
        raise _Interrupted


def _run[Shared, Item, Result](
    function: Callable[[Shared, Item], Result], shared: Shared, item: Item, signal: _Signal
) -> Result:
    _task.signal = signal
    try:
        stop_if_interrupted()
        return function(shared, item)
    finally:
        _task.signal = None


def _awaited[Result](future: Future[Result]) -> Result:
    while not wait([future], timeout=0.1).done:
        pass  # an endless wait would not hear Ctrl-C on Windows or in some notebooks
    return future.result()


class Workers:
    """The workers of one fit: threads, unless a joblib backend is configured. A context manager.

    With `is_serial`, tasks run in this process unless there is a cluster. With `after_fork`, local
    processes are forked and call it first; they keep the data of the first `map`.
    """

    def __init__(
        self,
        n_jobs: int | None,
        progress: str | None = None,
        prefer: str = "threads",
        is_serial: bool = False,
        after_fork: Callable[[], object] | None = None,
    ) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be a whole number other than 0; got {n_jobs!r}.")
        self._backend = get_active_backend(prefer=prefer)[0]
        client = getattr(self._backend, "client", None)
        self._cluster = client and Cluster(client)
        self._n_jobs = 1 if is_serial and not client else n_jobs
        self._label, self._prefer = progress, prefer
        self._stack = ExitStack()
        is_local = type(self._backend) is LokyBackend and joblib.effective_n_jobs(self._n_jobs) > 1
        self._after_fork = after_fork if is_local else None
        self._forks: Forks | None = None
        self._signal: Any = RawValue("b") if self._after_fork else _Signal()
        self._is_shared = False
        self._bar: Any = None

    def __enter__(self) -> Self:
        if self._label:
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

            columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
            console = Console(stderr=True)
            silent = not (console.is_terminal or console.is_jupyter)
            bar = Progress(*columns, console=console, transient=True, disable=silent)
            self._bar = self._stack.enter_context(bar)
            self._bar.add_task(self._label, total=0)
        return self

    def __exit__(self, *error: object) -> None:
        self._signal.value = True
        if self._cluster:
            self._cluster.close()
        self._stack.close()

    @property
    def are_threads(self) -> bool:
        return type(self._backend) is ThreadingBackend

    def share(self, *large: object) -> None:
        """Name the objects that hold the data, so that a cluster is sent them only once."""
        if self._cluster:
            self._cluster.share(large)

    def map[Shared, Item, Result](
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
    ) -> list[Result]:
        """``function(shared, item)`` for each item, in order."""
        self._show(total=len(items))
        is_alone = len(items) == 1 and not self._is_shared
        with nullcontext() if is_alone else one_blas_thread():
            outputs = (
                [function(shared, items[0])] if is_alone else self._start(function, shared, items)
            )
            results = []
            for result in outputs:
                results.append(result)
                self._show(done=1)
        return results

    def side_by_side[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """For functions that call `map`: one's tasks fill the cores that another leaves idle."""
        has_one_core = self.are_threads and joblib.effective_n_jobs(self._n_jobs) == 1
        if len(items) < 2:
            return [function(item) for item in items]
        # One BLAS thread also with one core, so that the result is the same for any n_jobs.
        with one_blas_thread():
            if has_one_core or not (self.are_threads or self._cluster):
                return [function(item) for item in items]
            _ = self._threads  # made now, or the callers would race to make it
            callers = self._stack.enter_context(ThreadPoolExecutor(len(items)))
            was_shared, self._is_shared = self._is_shared, True
            results = list(map(_awaited, [callers.submit(function, item) for item in items]))
            self._is_shared = was_shared
        return results

    def _start[Result](
        self, function: Callable[..., Result], shared: Any, items: Sequence[Any]
    ) -> Iterator[Result]:
        if self._after_fork:
            if self._forks is None:
                forks = Forks(
                    joblib.effective_n_jobs(self._n_jobs),
                    lambda asked, item: _run(asked, shared, item, self._signal),
                    self._after_fork,
                )
                self._forks = self._stack.enter_context(forks)
            return map(_awaited, [self._forks.call(function, item) for item in items])
        task: Callable[..., Result] = partial(_run, function, signal=self._signal)
        if self.are_threads:
            # joblib polls its threads every 10 ms, which is longer than many a task.
            return map(_awaited, [self._threads.submit(task, shared, item) for item in items])
        if self._cluster:
            return self._cluster.map(function, shared, items)
        parallel = joblib.Parallel(
            self._n_jobs, prefer=self._prefer, return_as="generator", batch_size=1
        )
        return parallel(joblib.delayed(task)(shared, item) for item in items)

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        count = joblib.effective_n_jobs(self._n_jobs) if self.are_threads else 1
        return self._stack.enter_context(ThreadPoolExecutor(count))

    def _show(self, total: int = 0, done: int = 0) -> None:
        if self._bar:
            task = self._bar.tasks[0]
            self._bar.update(task.id, total=task.total + total, advance=done)
