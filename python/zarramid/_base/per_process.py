"""Sends a value to dask's workers so that each process unpickles it once, however many tasks use it."""

import pickle
import threading
import uuid
import weakref
from collections.abc import Callable
from typing import Any, Generic

from zarramid._base.types import T

_received: "weakref.WeakValueDictionary[str, PerProcess[Any]]" = weakref.WeakValueDictionary()
#: The last value of each kind stays, since dask may drop its own copy between two tasks.
_latest: "dict[str, PerProcess[Any]]" = {}
_receiving = threading.Lock()


class PerProcess(Generic[T]):
    """Holds `value`. Other processes get it from `remake`, a picklable function, or else as a copy."""

    def __init__(self, kind: str, value: T, remake: Callable[[], T] | None = None) -> None:
        self._kind, self._token, self._loading = kind, uuid.uuid4().hex, threading.Lock()
        self._values, self._remake = [value], remake
        self._pickled: bytes | None = None

    @property
    def value(self) -> T:
        with self._loading:
            if not self._values:
                assert self._pickled is not None
                remake, values = pickle.loads(self._pickled)
                self._values = values or [remake()]
                # Only now may the earlier value go, since this one may share its loaded models.
                _latest[self._kind] = self
            return self._values[0]

    def __dask_tokenize__(self) -> str:
        return self._token

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        self._pickled = self._pickled or cloudpickle.dumps(
            (self._remake, [] if self._remake else self._values)
        )
        return _receive, (self._kind, self._token, self._pickled)


def _receive(kind: str, token: str, pickled: bytes) -> PerProcess[Any]:
    with _receiving:
        if (known := _received.get(token)) is None:
            known = _received[token] = PerProcess(kind, None)
            known._token, known._values, known._pickled = token, [], pickled
        return known
