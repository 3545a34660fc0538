"""The writers that compute the lower levels."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import zarr

from zarramid._base.types import ArrayLike
from zarramid._core import FormatError
from zarramid._workflows import jobs
from zarramid.compat._argument_order import accepts_old_order
from zarramid.compat._coordinates import (
    Axes,
    AxesLike,
    Transformations,
    check_scale,
    parse_axes,
    parse_transformations,
)
from zarramid.compat._groups import GroupLike, get_ngff, run_after, writable_group
from zarramid.compat._metadata import Extras
from zarramid.compat._parent_image import ParentImage
from zarramid.compat._pyramid import (
    ScaleFactors,
    Steps,
    Unset,
    default_steps,
    requested_method,
    requested_steps,
)
from zarramid.compat._storage import Chunks, StorageOptions, check_key_encoding, storage_for
from zarramid.compat.format import Format
from zarramid.compat.scale import Methods, Scaler


@accepts_old_order("image group scaler chunks fmt axes coordinate_transformations storage_options compute")
def write_image(
    image: ArrayLike,
    group: GroupLike,
    scale_factors: ScaleFactors | None = None,
    name: str | None = "image",
    method: Methods | str | None = None,
    scaler: Scaler | Unset | None = Unset.UNSET,
    fmt: Format | None = None,
    axes: AxesLike | None = None,
    coordinate_transformations: Transformations | None = None,
    storage_options: StorageOptions | None = None,
    compute: bool = True,
    scale: Mapping[str, float] | None = None,
    axes_units: Mapping[str, str] | None = None,
    *,
    chunks: Chunks | None = None,
    overwrite: bool = False,
    **metadata: Any,
) -> list[Any]:
    """Writes `image` and its lower levels into `group`, computing each block once.

    The default is five levels, downsampled by the mean. Replacing an image needs `overwrite`. Returns an
    empty list, or with `compute=False` a list of jobs for `dask.compute`.
    """
    named, extras = parse_axes(axes, axes_units, len(image.shape)), Extras.parse(metadata)
    steps = requested_steps(scaler, scale_factors, named, is_recent=bool(method or scale or axes_units))
    method = requested_method(scaler, method, "mean")
    request = _Request(named, method, scale, coordinate_transformations, chunks, storage_options, overwrite)
    group = writable_group(group, fmt)
    options = request.options(default_steps(named) if steps is None else steps, image.dtype, group)
    job = jobs.image(image, group, {**options, "name": name}, jobs.RunOptions(compute=bool(compute)))
    return _finish_job(job, compute, extras, group)


@accepts_old_order(
    "labels group name scaler chunks fmt axes coordinate_transformations storage_options "
    "label_metadata compute"
)
def write_labels(
    labels: ArrayLike,
    group: GroupLike,
    name: str = "labels",
    scaler: Scaler | Unset | None = Unset.UNSET,
    scale_factors: ScaleFactors | None = None,
    method: Methods | str | None = None,
    fmt: Format | None = None,
    axes: AxesLike | None = None,
    coordinate_transformations: Transformations | None = None,
    storage_options: StorageOptions | None = None,
    label_metadata: Mapping[str, Any] | None = None,
    scale: Mapping[str, float] | None = None,
    axes_units: Mapping[str, str] | None = None,
    compute: bool = True,
    *,
    chunks: Chunks | None = None,
    overwrite: bool = False,
    **metadata: Any,
) -> list[Any]:
    """Writes `labels` and its lower levels to "labels/`name`" in `group`, which need not be an image.

    If `group` is an image, its settings are the defaults. The default method is nearest. The other arguments
    are as in `write_image`.
    """
    named, extras = parse_axes(axes, axes_units, len(labels.shape)), Extras.parse(metadata, label_metadata)
    steps = requested_steps(scaler, scale_factors, named, is_recent=bool(method or scale or axes_units))
    method = requested_method(scaler, method, "nearest")
    request = _Request(named, method, scale, coordinate_transformations, chunks, storage_options, overwrite)
    group = writable_group(group, fmt)
    parent = ParentImage.find(group, named, labels.shape)
    chosen = steps if steps is not None else parent.steps if parent else default_steps(named)
    options = request.options(chosen, labels.dtype, group)

    display, extras = _split_display(extras)

    def write(options: jobs.Options, is_bound: bool = True) -> Any:
        run_options = jobs.RunOptions(compute=bool(compute))
        return jobs.labels(labels, group, name, options, run_options, is_bound=is_bound, **display)

    inherited = ("scale", "units", "levels", "factors")
    bound, job = {key: value for key, value in options.items() if key not in inherited}, None
    if parent and "per_level" not in options and parent.has_steps(chosen) and parent.has_coordinates(scale):
        job = write(bound)
    elif parent and scale is None and coordinate_transformations is None:
        options |= parent.coordinates
    elif not compute and "multiscales" not in get_ngff(group):
        # A deferred job may be about to write the image, so try that first. The attempt computes nothing.
        with suppress(ValueError, FormatError, FileNotFoundError):
            job = write({**options, "levels": None, "factors": None} if steps is None else options)
    if job is None:
        job = write(options, is_bound=False)
    return _finish_job(job, compute, extras, group, f"labels/{name}")


@dataclass(frozen=True)
class _Request:
    """The arguments that images and labels share."""

    axes: Axes
    method: str
    scale: Mapping[str, float] | None
    transformations: Transformations | None
    chunks: Chunks | None
    storage: StorageOptions | None
    overwrite: bool

    def options(self, steps: Steps, dtype: Any, group: zarr.Group) -> jobs.Options:
        axes, levels = self.axes, len(steps) + 1
        check_scale(axes, self.scale, self.transformations)
        options, per_level = storage_for(self.storage, self.chunks, axes, dtype, levels)
        check_key_encoding([options, *per_level], group.metadata.zarr_format)
        if self.transformations is not None:
            listed = parse_transformations(self.transformations, len(axes.names), levels)
            for level, vectors in zip(per_level, listed, strict=True):
                level.update({kind: axes.by_name(vector) for kind, vector in vectors.items()})
        if any(per_level):
            options["per_level"] = per_level
        return options | {
            "axes": axes.names,
            "scale": self.scale or None,
            "units": axes.units or None,
            "levels": levels,
            "factors": steps or None,
            "method": self.method,
            "overwrite": bool(self.overwrite or options.get("overwrite")),
        }


def _split_display(extras: Extras) -> tuple[dict[str, Any], Extras]:
    """Separates the colours and properties that the engine can store without loss from the other extras."""
    rest, display = dict(extras.label), {}
    for key in ("colors", "properties"):
        entries = rest.get(key) or []
        if not all(isinstance(entry, dict) and "label-value" in entry for entry in entries):
            raise ValueError(f'{key}={entries!r} names no labels. Give a list of dicts with a "label-value"')
        if key == "properties" or all(entry.keys() == {"label-value", "rgba"} for entry in entries):
            display[key] = rest.pop(key, None)
    return display, replace(extras, label=rest)


def _finish_job(job: Any, compute: bool, extras: Extras, group: zarr.Group, path: str = "") -> list[Any]:
    if not compute:
        return [run_after([job], partial(extras.add_to, group, path)) if extras else job]
    if extras:
        extras.add_to(group, path)
    return []
