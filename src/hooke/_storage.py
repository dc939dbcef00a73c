"""The model file: safetensors for arrays, JSON metadata for the rest, and no code."""

import hashlib
import json
import os
import re
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

FORMAT_VERSION = 2
_MALFORMED = (ValueError, TypeError, IndexError, AttributeError, RecursionError)

PathLike = str | os.PathLike[str]
Tensors = dict[str, np.ndarray[Any, Any]]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    if _is_stream(Path(path)):
        with open(path, "ab") as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with _removed_on_termination(draft), open(draft, "xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
            file.close()
            draft.replace(target)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A device or a pipe must not be renamed over, nor a file that stands behind /dev/stdout."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", os.path.abspath(path))
    return bool(is_descriptor) or (path.exists() and not path.is_file())


@contextmanager
def _removed_on_termination(draft: Path) -> Iterator[None]:
    """SIGTERM ends Python without running any `finally`, so it needs a handler for the moment."""
    before = signal.getsignal(signal.SIGTERM)
    is_ours = getattr(before, "removes_draft", False)
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or not (is_ours or before == signal.SIG_DFL):
        yield
        return

    def terminate(number: int, frame: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, before)
        signal.raise_signal(number)

    terminate.removes_draft = True  # type: ignore[attr-defined]
    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def write(path: PathLike, description: object, tensors: Tensors) -> None:
    """Save JSON and named arrays as one safetensors file, with a checksum."""
    tree = json.dumps(description, allow_nan=False)
    metadata = {
        "format": "hooke",
        "format_version": str(FORMAT_VERSION),
        "model": tree,
        "sha256": _digest(tree, tensors),
    }
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, metadata))


def read[T](path: PathLike, decode: Callable[[int, Any, Tensors], T]) -> T:
    """What `decode` makes of a file's format version, JSON and arrays."""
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
            return decode(version, json.loads(metadata["model"]), tensors)
    except KeyError as error:
        raise ValueError(f"{damaged}: it lacks {error}.") from None
    except (safetensors.SafetensorError, *_MALFORMED) as error:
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
