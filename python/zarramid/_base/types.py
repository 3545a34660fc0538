"""The types used in the public signatures."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Protocol, TypeAlias, TypeVar, overload

from zarramid._core import Address

if TYPE_CHECKING:
    from dask.delayed import Delayed

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

StrPath: TypeAlias = str | os.PathLike[str]
#: Only the package itself passes an `Address`.
PathOrUrl: TypeAlias = StrPath | Address
PerAxis: TypeAlias = T | Sequence[T] | Mapping[str, T]
Axes: TypeAlias = str | Sequence[str]
Factors: TypeAlias = PerAxis[int] | Sequence[Mapping[str, int]]
Shards: TypeAlias = PerAxis[int] | Literal["auto", "none"]
Method: TypeAlias = Literal["mean", "mode_nonzero", "mode", "max", "min", "nearest"]
Shuffle: TypeAlias = Literal["byte", "bit", "none"]
Version: TypeAlias = Literal["0.4", "0.5", "0.6"]
StorageOptions: TypeAlias = Mapping[str, Any]
Progress: TypeAlias = bool | Callable[[int, int], object]


class ArrayLike(Protocol):
    """Any object with `shape`, `dtype` and numpy-style slicing."""

    @property
    def shape(self) -> Sequence[int]: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...


class Client(Protocol):
    """A `dask.distributed.Client`."""

    def get(self, dsk: Any, keys: Any) -> Any: ...


class ZarrGroup(Protocol):
    """A `zarr.Group`."""

    @property
    def store_path(self) -> Any: ...
    @property
    def metadata(self) -> Any: ...


SourceLike: TypeAlias = ArrayLike | PathOrUrl
Wells: TypeAlias = str | Iterable[str]
Background: TypeAlias = float | SourceLike | Mapping[str, float | SourceLike]
Scheduler: TypeAlias = str | Client
Destination: TypeAlias = PathOrUrl | ZarrGroup


class Writer(Protocol[P, T_co]):
    """A function that returns its result, or a `Delayed` of the result if `compute=False`."""

    @overload
    def __call__(self, *args: Any, compute: Literal[False], **options: Any) -> "Delayed": ...
    @overload
    def __call__(self, *args: P.args, **options: P.kwargs) -> T_co: ...


def deferrable(function: Callable[P, T]) -> Writer[P, T]:
    """Tells type checkers about `compute=False`. It has no effect at run time."""
    return function  # type: ignore[return-value]


@dataclass(frozen=True)
class Channel:
    """A channel's display settings. Missing ones come from the source, or get a default.

    Attributes:
        name: The channel's name, such as "DAPI".
        color: Six hex digits, or a basic name such as "green".
        window: The pixel values that are shown as black and as full colour.
    """

    name: str | None
    color: str | None = None
    window: tuple[float, float] | None = None
