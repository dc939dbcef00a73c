"""Recording a training step as a CUDA graph, and replaying it only while that is the same step."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, optim

from hooke.torch._data import map_tensors, tensors_in
from hooke.torch._python_state import python_state
from hooke.torch._steps import KNOWN

Update = Callable[[Any], Tensor]
"""Takes one optimiser step on a batch, and returns the loss at each strength."""

WARM_UP = 2
"""Steps before recording, which needs the optimiser's state and the libraries' workspaces."""
_MOST_GRAPHS = 4
"""One for each shape of batch. Each keeps its own working memory."""
_STEPS_BETWEEN_CHECKS = 256


class FrozenValueChanged(RuntimeError):
    """A Python value has changed, and a graph would go on using the one that it recorded."""


def has_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


@cache
def _stream(index: int) -> torch.cuda.Stream:
    """One for each device, as every stream gets its own cuBLAS workspace for good."""
    return torch.cuda.Stream(index)


@contextmanager
def own_stream() -> Iterator[None]:
    """The current device's default stream cannot be recorded, so work on another."""
    usual, own = torch.cuda.current_stream(), _stream(torch.cuda.current_device())
    own.wait_stream(usual)
    try:
        with torch.cuda.stream(own):
            yield
    finally:
        usual.wait_stream(own)


def record(function: Callable[[], Tensor]) -> tuple[Callable[[], None], Tensor]:
    """Record without running. Returns the function that replays, and the tensor that it fills."""
    index, pool = torch.cuda.current_device(), torch.cuda.graph_pool_handle()
    graph = torch.cuda.CUDAGraph()
    generator = torch.cuda.default_generators[index]
    random_state = generator.clone_state()
    torch.cuda.empty_cache()  # earlier graphs' memory cannot be freed while recording
    try:
        # Other threads, such as a DataLoader's, may go on using the device meanwhile.
        graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            result = function()
        finally:
            graph.capture_end()
    except BaseException:
        # PyTorch leaves the generator and the allocator believing that they are still recording.
        generator.graphsafe_set_state(random_state)
        with suppress(RuntimeError):
            torch._C._cuda_endAllocateToPool(index, pool)
            torch._C._cuda_releasePool(index, pool)
        raise
    return graph.replay, result


@contextmanager
def with_rates(groups: list[dict[str, Any]], rates: Iterable[Any]) -> Iterator[None]:
    """Give the groups other learning rates for one step, so that a scheduler never sees them."""
    usual = [group["lr"] for group in groups]
    for group, rate in zip(groups, rates, strict=True):
        group["lr"] = rate
    yield
    for group, rate in zip(groups, usual, strict=True):
        group["lr"] = rate


@dataclass
class _Recording:
    constants: Any
    inputs: list[Tensor]
    replay: Callable[[], None]
    losses: Tensor


class Replayed:
    """An update that replays a graph wherever one has been recorded for a like step.

    A graph freezes every Python value. The learning rate reaches it through a tensor. The batch's
    shapes and the optimiser's other settings are compared at every step. All other values that
    `readers` lead to must never change, and `FrozenValueChanged` says when one has.
    """

    def __init__(
        self,
        update: Update,
        optimizer: optim.Optimizer,
        readers: Sequence[Any],
        device: torch.device,
    ) -> None:
        self._update, self._optimizer, self._device = update, optimizer, device
        self._readers, self._count = [*readers, optimizer], 0
        self._recordings: list[_Recording] = []
        self._recent: deque[Any] = deque(maxlen=2 * _MOST_GRAPHS)
        self._frozen: list[Any] | None = None
        groups, self._rates = optimizer.param_groups, None
        if type(optimizer) in KNOWN and all("capturable" in g or g["fused"] for g in groups):
            self._rates = torch.zeros(len(groups), dtype=torch.float32, device=device)
            for group in groups if "capturable" in optimizer.defaults else ():
                group["capturable"] = True
        self._last_rates: list[float] = []

    def __call__(self, batch: Any) -> Tensor:
        self._count += 1
        self._send_rates()
        constants = self._constants(batch)
        recording = next((r for r in self._recordings if r.constants == constants), None)
        if recording is None:
            has_room = self._count > WARM_UP and len(self._recordings) < _MOST_GRAPHS
            if not has_room or constants not in self._recent:
                self._recent.append(constants)
                return self._run(batch)
            recording = self._record(batch, constants)
        if self._count % _STEPS_BETWEEN_CHECKS == 0:
            self.check()
        for fixed, tensor in zip(recording.inputs, tensors_in(batch), strict=True):
            fixed.copy_(tensor)
        recording.replay()
        return recording.losses.clone()

    def check(self) -> None:
        """Raise if a value that the graphs froze has changed."""
        if self._frozen is not None and self._python_state() != self._frozen:
            raise FrozenValueChanged

    def _record(self, batch: Any, constants: Any) -> _Recording:
        self.check()
        fixed = map_tensors(torch.clone, batch)
        self._frozen, draws = self._python_state(), _python_draws()
        recording = _Recording(constants, tensors_in(fixed), *record(lambda: self._run(fixed)))
        # Recording runs the step's Python code. What that changes, a replay would not.
        self.check()
        if _python_draws() != draws:
            raise FrozenValueChanged
        self._recordings.append(recording)
        return recording

    def _send_rates(self) -> None:
        rates = [float(group["lr"]) for group in self._optimizer.param_groups]
        if self._rates is not None and rates != self._last_rates:
            if len(set(rates)) == 1:
                self._rates.fill_(rates[0])
            else:
                self._rates.copy_(torch.tensor(rates), non_blocking=True)
        self._last_rates = rates

    def _run(self, batch: Any) -> Tensor:
        if self._rates is None:
            return self._update(batch)
        with with_rates(self._optimizer.param_groups, self._rates):
            return self._update(batch)

    def _constants(self, batch: Any) -> Any:
        settings = [
            {**group, "params": len(group["params"]), "lr": self._rates is None and rate}
            for group, rate in zip(self._optimizer.param_groups, self._last_rates, strict=True)
        ]
        return map_tensors(lambda tensor: (tensor.shape, tensor.dtype), batch), settings

    def _python_state(self) -> list[Any]:
        groups = self._optimizer.param_groups
        return python_state(self._readers, [groups, *groups], self._device)


def _python_draws() -> Any:
    """The states of the global generators whose draws a graph cannot repeat."""
    numpy_state: Any = np.random.get_state()
    on_cpu = torch.get_rng_state().numpy().tobytes()
    return random.getstate(), numpy_state[1].tobytes(), numpy_state[2:], on_cpu
