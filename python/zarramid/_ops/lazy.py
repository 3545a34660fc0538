"""Images and plates whose pixels are computed when they are read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, runtime_checkable

from numpy.typing import DTypeLike, NDArray

from zarramid import _core
from zarramid._base.types import Channel, SourceLike
from zarramid._formats.inputs import Input, as_input, with_all_inputs
from zarramid._zarr.array import Array
from zarramid._zarr.pixels import Coordinates

if TYPE_CHECKING:
    import dask.array


class Lazy(Coordinates):
    """An image that is computed as it is read. Pass it to any writer or to another lazy step, or slice it."""

    def __init__(self, as_source: Input) -> None:
        self._input = as_source
        self._pixels = Array(as_source.source.array(), None, partial(_reopened, as_source))

    @property
    def _array(self) -> _core.Array:
        return self._pixels._array

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def axes(self) -> str:
        """One letter per axis, such as "czyx". It is empty if the source doesn't name its axes."""
        return "".join(axis[0] for axis in self._array.axes)

    @property
    def units(self) -> tuple[str | None, ...]:
        """The unit of `scale` and `translation` on each axis, by its NGFF name."""
        return tuple(axis[3] for axis in self._array.axes) or (None,) * self.ndim

    @property
    def channels(self) -> list[Channel]:
        """One entry per channel, or an empty list if there is no channel metadata."""
        return [Channel(*fields) for fields in self._input.source.channels]

    def __getitem__(self, key: Any) -> Any:
        """Computes a region as a new numpy array. The index is as for an `Array`."""
        return self._pixels[key]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self._pixels.__array__(dtype, copy)

    def to_dask(self) -> "dask.array.Array":
        """A dask array of the same pixels, with a task for each block of each step."""
        from zarramid._ops.dask_steps import dask_arrays

        return dask_arrays([self._input], None)[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._input,)

    def _repr_html_(self) -> str:
        return self._input.source.html([own.text for own in with_all_inputs([self._input]) if own.is_step])

    def __repr__(self) -> str:
        return f"<zarramid.{type(self).__name__} {self.shape} {self.dtype}>"


def _reopened(root: Input) -> Array:
    remade: dict[Input, Input] = {}
    for own in with_all_inputs([root]):
        remade[own] = own.remake(*(remade[given] for given in own.inputs))
    return Lazy(remade[root])._pixels


LazyT = TypeVar("LazyT", bound=Lazy)


@runtime_checkable
class PlateLike(Protocol):
    """A `Plate` or a `LazyPlate`."""

    @property
    def _address(self) -> _core.Address: ...
    @property
    def wells(self) -> Mapping[str, Sequence[Any]]: ...


class LazyPlate(Generic[LazyT]):
    """A plate whose images are computed as they are read. Pass it to `write_plate` or to another step."""

    def __init__(self, make: Callable[..., Input], kind: type[LazyT], sources: Sequence[Any]) -> None:
        self._make, self._kind, self._sources = make, kind, sources
        self._plates: list[PlateLike] = list(filter(is_plate, sources))

    @property
    def _address(self) -> _core.Address:
        """The stored plate whose layout this one has."""
        return self._plates[0]._address

    @property
    def wells(self) -> Mapping[str, list[LazyT]]:
        """Each well's lazy images, by a name such as "B/03"."""
        return _LazyWells(self)

    def _images(self, well: str, made: dict[int, list[Input]]) -> list[Input]:
        """The images of a well. `made` has those of the plates seen so far, so that branches share them."""
        for plate in self._plates:
            if id(plate) in made:
                continue
            if isinstance(plate, LazyPlate):
                made[id(plate)] = plate._images(well, made)
            else:
                made[id(plate)] = list(map(as_input, plate.wells[well]))
        if len(counts := {len(made[id(plate)]) for plate in self._plates}) > 1:
            raise ValueError(
                f"the plates have {sorted(counts)} images in the well {well}. Give plates of one layout"
            )
        return [
            self._make(*(made[id(own)][number] if is_plate(own) else as_input(own) for own in self._sources))
            for number in range(min(counts))
        ]

    def __repr__(self) -> str:
        return f"<zarramid.LazyPlate of {str(self._address)!r}, wells={len(self.wells)}>"


class _LazyWells(Mapping[str, list[LazyT]]):
    def __init__(self, plate: LazyPlate[LazyT]) -> None:
        self._owner = plate

    def __iter__(self) -> Iterator[str]:
        return iter(self._owner._plates[0].wells)

    def __len__(self) -> int:
        return len(self._owner._plates[0].wells)

    def __contains__(self, well: object) -> bool:
        return well in self._owner._plates[0].wells

    def __getitem__(self, well: str) -> list[LazyT]:
        return list(map(self._owner._kind, self._owner._images(well, {})))


def is_plate(source: object) -> bool:
    return hasattr(type(source), "wells") and isinstance(source, PlateLike)


def apply_step(
    make: Callable[..., Input], sources: Sequence[SourceLike | PlateLike], kind: type[LazyT]
) -> LazyT | LazyPlate[LazyT]:
    """Calls `make` with the inputs of `sources`. If any is a plate, it is called for each image instead."""
    if not any(map(is_plate, sources)):
        # A source that is given twice is read once.
        inputs = {id(source): as_input(source) for source in sources}  # type: ignore[arg-type]
        return kind(make(*(inputs[id(source)] for source in sources)))
    plate = LazyPlate(make, kind, sources)
    first, *others = (own.wells for own in plate._plates)
    for wells in others:
        if missing := [well for well in (*first, *wells) if well not in first or well not in wells]:
            raise ValueError(
                f"only some of the plates have the wells {missing}. Give plates with the same wells"
            )
    return plate
