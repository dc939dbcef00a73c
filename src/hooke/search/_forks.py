"""Worker processes that are copies of this one, and so have no libraries to load."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from signal import SIG_IGN, SIGINT, signal
from typing import Any

_inherited: list[Any] = []


class Forks(ProcessPoolExecutor):
    """Each worker inherits `task`, which need not be picklable, and first calls `prepare`."""

    def __init__(self, count: int, task: Callable[..., Any], prepare: Callable[[], object]) -> None:
        super().__init__(count, multiprocessing.get_context("fork"), _begin, (task, prepare))

    def call(self, *arguments: Any) -> Future[Any]:
        return self.submit(_call, *arguments)


def _begin(task: Callable[..., Any], prepare: Callable[[], object]) -> None:
    _inherited[:] = [task]
    signal(SIGINT, SIG_IGN)  # the parent hears Ctrl-C, and stops its workers
    threading.Thread(target=_end_with_parent, daemon=True).start()
    prepare()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(*arguments: Any) -> Any:
    return _inherited[0](*arguments)
