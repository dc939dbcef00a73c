"""A stand-in for CUDA graphs on a CPU, with the limits that make graphs dangerous.

Recording leaves every tensor as it was, a replay runs no Python code of the user's and keeps the
numbers that were recorded, and reading a tensor's value while recording is an error.
"""

from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hooke.torch import _graphs


def tensors_of(nest):
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, torch.Tensor)]


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.originals = [], {}

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        for tensor in tensors_of((args, kwargs)):
            memory = tensor.untyped_storage()
            if memory.data_ptr() not in self.originals:
                self.originals[memory.data_ptr()] = memory, memory.clone()
        result = operation(*args, **kwargs)
        if operation.namespace == "aten" and not operation.is_view:
            self.calls.append((operation, args, kwargs, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.calls:
            fresh = operation(*args, **kwargs)
            for recorded, value in zip(tensors_of(result), tensors_of(fresh), strict=True):
                if recorded.data_ptr() != value.data_ptr():
                    recorded.copy_(value)


def record(function):
    with torch.random.fork_rng([]), Tape() as tape:
        result = function()
    for memory, original in tape.originals.values():
        memory.copy_(original)
    return tape.replay, result


def install(monkeypatch):
    monkeypatch.setattr(_graphs, "has_graphs", lambda device: True)
    monkeypatch.setattr(_graphs, "own_stream", nullcontext)
    monkeypatch.setattr(_graphs, "record", record)
