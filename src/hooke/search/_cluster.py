"""Running tasks on Dask, with the data sent to each worker once."""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from hooke._threads import one_blas_thread


@dataclass
class _Bundle:
    """Pickled in one piece, so that objects which hold the same arrays send them once."""

    objects: Sequence[object]


class Cluster:
    """joblib would send the data again with each round, and runs nothing on a lone thread."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._positions: dict[int, int] = {}
        self._bundle: _Bundle | None = None
        self._sent: Any = None
        self._futures: list[Any] = []

    def share(self, objects: Sequence[object]) -> None:
        self._bundle = _Bundle(objects)  # kept, or their ids could be reused
        self._positions = {id(item): k for k, item in enumerate(objects)}
        [self._sent] = self._client.scatter([self._bundle], broadcast=True, hash=False)
        # Every few seconds Dask drops the copies that no task waits for, and would later send
        # them again. So one task for each worker waits, for a worker that never comes.
        self._futures += [
            self._client.submit(id, self._sent, workers=["hooke-no-worker"], pure=False)
            for _ in self._client.nthreads()
        ]

    def map(
        self, function: Callable[..., Any], shared: object, items: Sequence[Any]
    ) -> Iterator[Any]:
        import cloudpickle

        if self._bundle is None:
            self.share([shared])
        positions, futures = self._positions, []

        class ByReference(cloudpickle.Pickler):
            def persistent_id(self, item: object) -> int | None:
                return positions.get(id(item))

        for item in items:
            ByReference(packed := io.BytesIO()).dump((function, shared, item))
            futures.append(self._client.submit(_call, packed.getvalue(), self._sent, pure=False))
        self._futures += futures
        return (future.result() for future in futures)

    def close(self) -> None:
        self._client.cancel([future for future in self._futures if not future.done()])
        self._futures, self._sent = [], None


def _call(packed: bytes, bundle: _Bundle) -> Any:
    class FromBundle(pickle.Unpickler):
        def persistent_load(self, position: int) -> object:
            return bundle.objects[position]

    function, shared, item = FromBundle(io.BytesIO(packed)).load()
    with one_blas_thread():
        return function(shared, item)
