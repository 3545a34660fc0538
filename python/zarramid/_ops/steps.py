"""Takes part of an image, projects it, joins images, or changes label ids: all lazily."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, overload

from zarramid import _core
from zarramid._base.types import Axes, SourceLike
from zarramid._formats.inputs import Input, step
from zarramid._ops.lazy import Lazy, LazyPlate, PlateLike, apply_step, is_plate
from zarramid._storage.addresses import is_path

AxisPart: TypeAlias = int | str | slice | Iterable[int | str]
Projection: TypeAlias = Literal["max", "min", "mean", "sum"]
Selection: TypeAlias = tuple[int, tuple[str, str] | None, list[tuple[str, Any]]]


def _calling(
    function: Callable[..., _core.Source], arguments: Sequence[Any], source: _core.Source
) -> _core.Source:
    return function(source, *arguments)


def source_step(
    function: Callable[..., _core.Source], text: str, *arguments: Any
) -> Callable[[Input], Input]:
    """The step that calls one of the engine's functions with a source and `arguments`."""
    return partial(step, partial(_calling, function, arguments), text)


def _listed(part: Any) -> Any:
    """Makes a list of any other collection, so that it can be pickled and read more than once."""
    is_collection = isinstance(part, Iterable) and not isinstance(part, str) and getattr(part, "ndim", 1) > 0
    return list(part) if is_collection else part


def checked_selection(level: int = 0, roi: tuple[str, str] | None = None, **by_axis: AxisPart) -> Selection:
    if isinstance(level, bool) or not hasattr(level, "__index__") or level < 0:
        raise ValueError(f"level can't be {level!r}. Give an int from 0")
    if roi is not None and (isinstance(roi, str) or len(roi) != 2):
        raise TypeError(f'roi names a table and a region, as in roi=("FOV_ROI_table", "FOV_1"), not {roi!r}')
    parts = [(name, _listed(part)) for name, part in by_axis.items()]
    return level, None if roi is None else (str(roi[0]), str(roi[1])), parts


@overload
def select(
    source: PlateLike,
    *,
    level: int = 0,
    roi: tuple[str, str] | None = None,
    axes: Axes | None = None,
    **by_axis: AxisPart,
) -> LazyPlate[Lazy]: ...
@overload
def select(
    source: SourceLike,
    *,
    level: int = 0,
    roi: tuple[str, str] | None = None,
    axes: Axes | None = None,
    **by_axis: AxisPart,
) -> Lazy: ...
def select(
    source: SourceLike | PlateLike,
    *,
    level: int = 0,
    roi: tuple[str, str] | None = None,
    axes: Axes | None = None,
    **by_axis: AxisPart,
) -> Lazy | LazyPlate[Lazy]:
    """Returns part of an image or of each image of a plate, lazily. Coordinates and channels follow.

    Writing part of an OME-Zarr image takes along that part of its labels and ROI tables.

    Args:
        source: Any source that `write_image` accepts, or a plate.
        level: The level of an OME-Zarr image to select from. Indices count the pixels of that level.
        roi: The names of an ROI table and of one of its regions, for the axes that are not given.
        axes: The source's axes, such as "zyx", if it doesn't name them.
        by_axis: For any of t, c, z, y and x: an int or a channel's name, which drops the axis, or a slice or
            a list, which keeps it. For example `z=slice(2, 10), c="DAPI"`.
    """
    selection = checked_selection(level, roi, **by_axis)
    given = {"level": level or None, "roi": roi, "axes": axes, **dict(selection[2])}
    text = ", ".join(f"{name}={_shown(part)}" for name, part in given.items() if part is not None)
    return apply_step(partial(step, partial(_select, axes, selection), f"select({text})"), [source], Lazy)


def _select(axes: Axes | None, selection: Selection, source: _core.Source) -> _core.Source:
    return _core.select(source if axes is None else _core.name_axes(source, axes), *selection)


def _shown(part: object) -> str:
    if not isinstance(part, slice):
        return repr(part)
    return ":".join(
        "" if bound is None else str(bound) for bound in (part.start, part.stop, part.step)
    ).removesuffix(":")


@overload
def project(source: PlateLike, axis: str = "z", method: Projection = "max") -> LazyPlate[Lazy]: ...
@overload
def project(source: SourceLike, axis: str = "z", method: Projection = "max") -> Lazy: ...
def project(
    source: SourceLike | PlateLike, axis: str = "z", method: Projection = "max"
) -> Lazy | LazyPlate[Lazy]:
    """Combines all planes along an axis into one, lazily. The result lacks that axis.

    Args:
        source: Any source that `write_image` accepts, or a plate.
        axis: The letter of the axis.
        method: "max", "min", "mean" or "sum". A mean has the source's type, and is rounded as in a pyramid. A
            sum has the smallest integer type that holds any sum, or float64.
    """
    _check_letter(axis)
    return apply_step(
        source_step(_core.project, f"project({axis!r}, {method!r})", axis, method), [source], Lazy
    )


@overload
def concat(sources: Iterable[PlateLike], axis: str) -> LazyPlate[Lazy]: ...
@overload
def concat(sources: Iterable[SourceLike], axis: str) -> Lazy: ...
def concat(sources: Iterable[SourceLike | PlateLike], axis: str) -> Lazy | LazyPlate[Lazy]:
    """Joins images end to end along an axis, lazily.

    Args:
        sources: Images or plates that agree in their type, and in the other axes and their coordinates.
        axis: The letter of the axis. A source that lacks it becomes one index of it, as for single channels.
    """
    if is_path(sources) or hasattr(sources, "shape") or is_plate(sources):
        raise TypeError(f"concat takes a list of sources, not a {type(sources).__name__}")
    _check_letter(axis)
    listed = list(sources)
    return apply_step(
        partial(step, partial(_concat, axis), f"concat({len(listed)} sources, {axis!r})"), listed, Lazy
    )


def _concat(axis: str, *sources: _core.Source) -> _core.Source:
    return _core.concat(sources, axis)


def _check_letter(axis: object) -> None:
    if not isinstance(axis, str):
        raise TypeError(f'an axis is named by its letter, such as "z", not {axis!r}')


@overload
def relabel(labels: PlateLike, mapping: Mapping[int, int]) -> LazyPlate[Lazy]: ...
@overload
def relabel(labels: SourceLike, mapping: Mapping[int, int]) -> Lazy: ...
def relabel(labels: SourceLike | PlateLike, mapping: Mapping[int, int]) -> Lazy | LazyPlate[Lazy]:
    """Gives label ids new values, lazily. Use it to drop, merge or renumber objects.

    The type stays unless a new id needs a larger one. An object that is not merged keeps its colour and
    properties.

    Args:
        labels: A label image, or any other source of ids.
        mapping: The new id for each old one. Any other id becomes 0.
    """
    try:
        pairs = [(operator.index(old), operator.index(new)) for old, new in mapping.items()]
    except (AttributeError, TypeError):
        raise TypeError("the mapping must have an int for each old id, as in {7: 1, 9: 2}") from None
    return apply_step(source_step(_core.relabel, f"relabel({len(pairs)} ids)", pairs), [labels], Lazy)
