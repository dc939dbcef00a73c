"""The model file: safetensors for arrays, JSON metadata for the rest, and no code."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

FORMAT_VERSION = 1

PathLike = str | os.PathLike[str]
Tensors = dict[str, np.ndarray[Any, Any]]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # a device or a pipe must not be renamed over
        with open(target, "wb") as file:
            yield file
        return
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write(path: PathLike, value: object, classes: Iterable[type]) -> None:
    """Save a tree of plain values, arrays and instances of `classes`."""
    tensors: Tensors = {}
    tree = json.dumps(_encode(value, tensors, set(classes)), allow_nan=False)
    metadata = {
        "format": "hooke",
        "format_version": str(FORMAT_VERSION),
        "model": tree,
        "sha256": _digest(tree, tensors),
    }
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, metadata))


def read(path: PathLike, classes: Mapping[str, type]) -> Any:
    """Load what `write` saved. Only the named `classes` are ever built."""
    damaged = f"{path} is damaged, or is not a Hooke model"
    Path(path).open("rb").close()  # for the usual errors about missing files and folders
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        version = int(metadata["format_version"])
        if version <= FORMAT_VERSION:
            expected = "hooke", _digest(metadata["model"], tensors)
            if (metadata["format"], metadata["sha256"]) != expected:
                raise ValueError("its checksum does not match")
            return _decode(json.loads(metadata["model"]), tensors, classes)
    except KeyError as error:
        raise ValueError(f"{damaged}: it lacks {error}.") from None
    except (safetensors.SafetensorError, ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{damaged}: {error}.") from None
    raise ValueError(
        f"{path} was saved by a newer Hooke, in format version {version}; this one reads up to "
        f"{FORMAT_VERSION}. Upgrade Hooke to open it."
    )


def _digest(tree: str, tensors: Tensors) -> str:
    digest = hashlib.sha256(tree.encode())
    for name in sorted(tensors):
        digest.update(f"{name} {tensors[name].dtype} {tensors[name].shape}".encode())
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def _encode(value: Any, tensors: Tensors, classes: set[type]) -> Any:
    def each(items: Iterable[Any]) -> list[Any]:
        return [_encode(item, tensors, classes) for item in items]

    if type(value) in classes:
        if is_dataclass(value):
            state = {field.name: getattr(value, field.name) for field in fields(value)}
        else:
            state = value.__getstate__()
        values = dict(zip(state, each(state.values()), strict=True))
        return {"object": [type(value).__name__, values]}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, tuple | range):
        return {"tuple": each(value)}
    if isinstance(value, dict):
        return {"dict": [each(item) for item in value.items()]}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            plain = array.astype(str) if array.dtype.kind in "SMm" else array
            return {"labels": [array.dtype.str, each(plain.tolist())]}
        tensors[name := str(len(tensors))] = np.asarray(array, order="C")
        return {"tensor": name}
    raise TypeError(f"A model file holds no code, so it cannot hold a {type(value).__name__}.")


def _decode(node: Any, tensors: Tensors, classes: Mapping[str, type]) -> Any:
    def decode(child: Any) -> Any:
        return _decode(child, tensors, classes)

    match node:
        case list():
            return [decode(item) for item in node]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": items}:
            return dict(decode(items))
        case {"float": text}:
            return float(text)
        case {"tensor": name}:
            return tensors[name]
        case {"labels": [dtype, items]}:
            return np.array(decode(items), dtype)
        case {"object": [name, dict(values)]}:
            cls, state = (
                classes[name],
                {
                    key.replace("has_gaps", "has_missing").replace(
                        "gap_columns", "missing_columns"
                    ): decode(child)
                    for key, child in values.items()
                },
            )
            if is_dataclass(cls):
                return cls(**state)
            instance: Any = object.__new__(cls)
            instance.__setstate__(state)
            return instance
        case dict():
            raise ValueError("it has an entry of an unknown kind")
    return node
