"""The vocabulary of the model file's schema: each kind of value, to JSON and tensors and back.

A tensor is named by its place in the JSON, such as ``model.members.0.networks.0.weights.1``.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hooke._storage import Tensors

_LONGEST_INLINE = 100
"""A longer list of labels goes into a tensor, because safetensors limits its header to 100 MB."""


class Kind(NamedTuple):
    """None is null for every kind."""

    write: Callable[[Any, str, Tensors], Any]
    read: Callable[[Any, Tensors], Any]

    def to_json(self, value: Any, place: str, tensors: Tensors) -> Any:
        return None if value is None else self.write(value, place, tensors)

    def from_json(self, node: Any, tensors: Tensors) -> Any:
        return None if node is None else self.read(node, tensors)


def _simple(convert: Callable[[Any], Any]) -> Kind:
    return Kind(lambda value, place, tensors: convert(value), lambda node, tensors: convert(node))


def _write_tensor(value: Any, place: str, tensors: Tensors) -> str:
    tensors[place] = np.asarray(value, order="C")
    return place


def _write_labels(labels: Any, place: str, tensors: Tensors) -> Any:
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    text = json.dumps(labels)
    if len(labels) <= _LONGEST_INLINE and len(text) < 100 * _LONGEST_INLINE:
        return labels
    return _write_tensor(np.frombuffer(text.encode(), np.uint8), place, tensors)


def _read_labels(node: Any, tensors: Tensors) -> tuple[Any, ...]:
    return tuple(json.loads(tensors[node].tobytes()) if isinstance(node, str) else node)


TEXT, FLAG, INTEGER = _simple(str), _simple(bool), _simple(int)
NUMBER = Kind(
    lambda value, place, tensors: float(value) if math.isfinite(value) else str(float(value)),
    lambda node, tensors: float(node),
)
"""JSON has no infinity, so it and NaN are written as text."""
TENSOR = Kind(_write_tensor, lambda node, tensors: tensors[node])
NUMBERS = Kind(_write_tensor, lambda node, tensors: tensors[node][()])
"""One number, or an array."""
LABELS = Kind(_write_labels, _read_labels)
"""A list of texts or numbers; if long, a tensor that holds its JSON as bytes."""


def list_of(kind: Kind) -> Kind:
    return Kind(
        lambda items, place, tensors: [
            kind.to_json(item, f"{place}.{k}", tensors) for k, item in enumerate(items)
        ],
        lambda nodes, tensors: tuple(kind.from_json(node, tensors) for node in nodes),
    )


def mapping_of(kind: Kind) -> Kind:
    """With texts as keys."""
    return Kind(
        lambda items, place, tensors: {
            key: kind.to_json(item, f"{place}.{key}", tensors) for key, item in items.items()
        },
        lambda nodes, tensors: {key: kind.from_json(node, tensors) for key, node in nodes.items()},
    )


@dataclass(frozen=True)
class Held:
    """A key whose value is held in an attribute of another name."""

    attribute: str
    kind: Kind


def record(build: Callable[..., Any], /, **keys: Kind | Held) -> Kind:
    """An object with these keys. One that a file lacks takes `build`'s default."""
    held = {key: own if isinstance(own, Held) else Held(key, own) for key, own in keys.items()}

    def write(value: Any, place: str, tensors: Tensors) -> dict[str, Any]:
        return {
            key: own.kind.to_json(getattr(value, own.attribute), f"{place}.{key}", tensors)
            for key, own in held.items()
        }

    def read(node: Any, tensors: Tensors) -> Any:
        present = ((own, node[key]) for key, own in held.items() if key in node)
        return build(**{own.attribute: own.kind.from_json(part, tensors) for own, part in present})

    return Kind(write, read)


def one_of(kinds: Mapping[str, tuple[type, Kind]]) -> Kind:
    """A record whose key "type" says which of these it is."""

    def write(value: Any, place: str, tensors: Tensors) -> dict[str, Any]:
        for name, (cls, kind) in kinds.items():
            if type(value) is cls:
                return {"type": name} | kind.write(value, place, tensors)
        raise TypeError(f"A model file holds no code, so it cannot hold a {type(value).__name__}.")

    return Kind(write, lambda node, tensors: kinds[node["type"]][1].read(node, tensors))
