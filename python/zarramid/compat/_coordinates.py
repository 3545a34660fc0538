"""Parses `axes`, `axes_units`, `scale` and `coordinate_transformations`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any, TypeAlias

AxesLike: TypeAlias = str | Sequence[str | Mapping[str, str]]
Transformations: TypeAlias = Sequence[Sequence[Mapping[str, Any]]]

_KINDS = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}


@dataclass(frozen=True)
class Axes:
    """Axis names in the array's order, and the units of those that have one."""

    names: tuple[str, ...]
    units: dict[str, str]

    def by_name(self, values: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.names, values, strict=True))

    def check_keys(self, argument: str, mapping: Mapping[str, Any]) -> None:
        if not isinstance(mapping, Mapping):
            raise TypeError(f"{argument}={mapping!r} doesn't say which axis is which. Give a dict by axis")
        if unknown := [name for name in mapping if name not in self.names]:
            raise ValueError(f"{argument} names {unknown}, but the axes are {self.names}. Leave those out")

    def to_json(self) -> list[dict[str, str]]:
        kinds = [_KINDS[name] for name in self.names]
        if kinds != sorted(kinds, key=list(_KINDS.values()).index):
            raise ValueError(
                f"axes {self.names} are not in NGFF's order. Transpose the levels to t, c, then space"
            )
        units = {name: {"unit": unit} for name, unit in self.units.items()}
        return [{"name": name, "type": _KINDS[name], **units.get(name, {})} for name in self.names]


def parse_axes(axes: AxesLike | None, units: Mapping[str, str] | None, ndim: int) -> Axes:
    if axes is None and ndim not in (2, 5):
        raise ValueError(
            f'axes can be guessed for 2 or 5 dimensions, not {ndim}. Give them, as in axes="zyx"'
        )
    entries = [
        axis if isinstance(axis, Mapping) else {"name": axis}
        for axis in ("tczyx"[-ndim:] if axes is None else axes)
    ]
    for entry in entries:
        kind = _KINDS.get(entry.get("name", ""))
        if kind is None or entry.get("type", kind) != kind or entry.keys() - {"name", "type", "unit"}:
            raise ValueError(
                f"axes has {entry}, which can't be stored. "
                "Give each a name from t, c, z, y and x, and at most its usual type and a unit"
            )
    names = tuple(entry["name"] for entry in entries)
    if not len(names) == len(set(names)) == ndim:
        raise ValueError(f"axes {names} don't fit {ndim} dimensions. Give each dimension its own name")
    own_units = {entry["name"]: entry["unit"] for entry in entries if entry.get("unit")}
    Axes(names, {}).check_keys("axes_units", units or {})
    return Axes(names, {**own_units, **(units or {})})


def check_scale(axes: Axes, scale: Mapping[str, float] | None, listed: Transformations | None) -> None:
    if scale is not None and listed is not None:
        raise ValueError("scale and coordinate_transformations both set the pixel size. Give only one")
    axes.check_keys("scale", {} if scale is None else scale)


def parse_transformations(listed: Transformations, ndim: int, levels: int) -> list[dict[str, list[float]]]:
    """Each level's "scale", and its "translation" if it has one."""
    if len(listed) != levels:
        raise ValueError(
            f"coordinate_transformations is for {len(listed)} levels, but there are {levels}. "
            "Give one list for each level"
        )
    for level in listed:
        kinds = [step.get("type") if isinstance(step, Mapping) else None for step in level]
        if kinds not in (["scale"], ["scale", "translation"]):
            raise ValueError(
                f"coordinate_transformations has {level!r} for a level, which NGFF doesn't allow. "
                "Give a list of one scale, and after it at most one translation"
            )
    return [{step["type"]: _vector(step, ndim) for step in level} for level in listed]


def _vector(step: Mapping[str, Any], ndim: int) -> list[float]:
    values = step[step["type"]] if step.keys() == {"type", step["type"]} else ()
    if len(values) != ndim or not all(isinstance(value, Real) and isfinite(value) for value in values):
        raise ValueError(
            f"coordinate_transformations has {step!r}, which doesn't fit the image. "
            f"Give only its type and a list of {ndim} numbers"
        )
    return [float(value) for value in values]


def from_shapes(shapes: Sequence[Sequence[int]], pixel: Sequence[float]) -> list[list[dict[str, Any]]]:
    """Transformations that give every level the extent of level 0, whose pixel size is `pixel`."""
    levels = []
    for shape in shapes:
        scale = [size * (whole / length) for size, whole, length in zip(pixel, shapes[0], shape, strict=True)]
        shift = [(own - size) / 2 for own, size in zip(scale, pixel, strict=True)]
        levels.append([{"type": "scale", "scale": scale}, {"type": "translation", "translation": shift}])
    return levels
