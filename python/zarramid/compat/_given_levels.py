"""The writers for precomputed levels. Each level is written as a plain array, and the metadata last."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from zarramid import _core
from zarramid._base.optional import is_dask
from zarramid._base.types import ArrayLike
from zarramid._workflows import jobs
from zarramid.compat._argument_order import accepts_old_order
from zarramid.compat._coordinates import (
    Axes,
    AxesLike,
    Transformations,
    check_scale,
    from_shapes,
    parse_axes,
    parse_transformations,
)
from zarramid.compat._groups import (
    GroupLike,
    compute_together,
    folder_of,
    get_ngff,
    json_copy,
    run_after,
    writable_group,
)
from zarramid.compat._metadata import Extras, describe, write_label_metadata
from zarramid.compat._storage import Chunks, StorageOptions, check_key_encoding, storage_for
from zarramid.compat.format import Format


@accepts_old_order("pyramid group chunks fmt axes coordinate_transformations storage_options name compute")
def write_multiscale(
    pyramid: Sequence[ArrayLike],
    group: GroupLike,
    fmt: Format | None = None,
    axes: AxesLike | None = None,
    coordinate_transformations: Transformations | None = None,
    storage_options: StorageOptions | None = None,
    name: str | None = None,
    compute: bool = True,
    scale: Mapping[str, float] | None = None,
    axes_units: Mapping[str, str] | None = None,
    *,
    chunks: Chunks | None = None,
    **metadata: Any,
) -> list[Any]:
    """Stores the arrays of `pyramid`, largest first, unchanged as the levels of an image.

    Dask levels are computed in one graph, so shared tasks run once. Returns an empty list, or with
    `compute=False` a list of jobs for `dask.compute`.
    """
    named, extras = _axes_of(pyramid, axes, axes_units), Extras.parse(metadata)
    multiscale = _multiscale(pyramid, named, scale, coordinate_transformations)
    group = writable_group(group, fmt)
    options = _level_options(pyramid, group, named, chunks, storage_options)
    finish = partial(describe, group, {"name": name or group.name, **multiscale}, extras)
    return _store(pyramid, group, options, finish, compute)


@accepts_old_order(
    "pyramid group name chunks fmt axes coordinate_transformations storage_options label_metadata compute"
)
def write_multiscale_labels(
    pyramid: Sequence[ArrayLike],
    group: GroupLike,
    name: str,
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
    **metadata: Any,
) -> list[Any]:
    """Like `write_multiscale`, for the label image "labels/`name`" in `group`."""
    named, extras = _axes_of(pyramid, axes, axes_units), Extras.parse(metadata, label_metadata)
    _core.check_label_name(name)
    if np.dtype(pyramid[0].dtype).kind not in "iu":
        raise TypeError(f"labels must be integers, not {pyramid[0].dtype}. Convert them first")
    multiscale = {"name": name, **_multiscale(pyramid, named, scale, coordinate_transformations)}
    group = writable_group(group, fmt)
    options = _level_options(pyramid, group, named, chunks, storage_options)
    listing = group.require_group("labels")
    label = listing.require_group(name)
    extras = replace(extras, label={"source": {"image": "../../"}, **extras.label})

    def finish() -> None:
        describe(label, multiscale, extras)
        write_label_metadata(listing, name)

    return _store(pyramid, label, options, finish, compute)


def _axes_of(pyramid: Sequence[ArrayLike], axes: AxesLike | None, units: Mapping[str, str] | None) -> Axes:
    shapes = [tuple(level.shape) for level in pyramid]
    if len({len(shape) for shape in shapes}) != 1 or not all(n > 0 for shape in shapes for n in shape):
        raise ValueError(
            f"pyramid has the shapes {shapes}, which are not levels of one image. "
            "Give one or more arrays with the same axes, and known lengths above 0"
        )
    return parse_axes(axes, units, len(shapes[0]))


def _multiscale(
    pyramid: Sequence[ArrayLike],
    axes: Axes,
    scale: Mapping[str, float] | None,
    listed: Transformations | None,
) -> dict[str, Any]:
    check_scale(axes, scale, listed)
    if listed is None:
        pixel = [(scale or {}).get(name, 1.0) for name in axes.names]
        listed = from_shapes([level.shape for level in pyramid], pixel)
    parse_transformations(listed, len(axes.names), len(pyramid))
    datasets = [{"path": str(n), "coordinateTransformations": level} for n, level in enumerate(listed)]
    return {"axes": axes.to_json(), "datasets": json_copy(datasets)}


def _level_options(
    pyramid: Sequence[ArrayLike],
    group: zarr.Group,
    axes: Axes,
    chunks: Chunks | None,
    storage: StorageOptions | None,
) -> list[jobs.Options]:
    shared, each = storage_for(storage, chunks, axes, pyramid[0].dtype, len(pyramid))
    check_key_encoding([shared, *each], group.metadata.zarr_format)
    if shared.get("overwrite"):
        raise ValueError(
            "overwrite in storage_options can't replace given levels all at once. "
            "Empty the group first, with zarr.group(store, overwrite=True)"
        )
    return [{**shared, **level, "axes": axes.names} for level in each]


def _store(
    pyramid: Sequence[ArrayLike],
    group: zarr.Group,
    options: Sequence[jobs.Options],
    finish: Callable[[], None],
    compute: bool,
) -> list[Any]:
    folder = folder_of(group)
    paths = [folder / str(number) for number in range(len(pyramid))]
    if "multiscales" in get_ngff(group) or any(path.exists() for path in paths):
        raise FileExistsError(f"{folder}: an image or its levels are already there. Choose another group")

    def level_jobs(run_options: jobs.RunOptions) -> list[Any]:
        return [
            jobs.array(level, path, group.metadata.zarr_format, own, run_options)
            for level, path, own in zip(pyramid, paths, options, strict=True)
        ]

    if not compute:
        return [run_after(level_jobs(jobs.RunOptions(compute=False)), finish)]
    deferred = level_jobs(jobs.RunOptions(compute=False)) if any(map(is_dask, pyramid)) else []
    try:
        if deferred:
            compute_together(deferred)
        else:
            level_jobs(jobs.RunOptions())
    except BaseException:
        for job in deferred:
            jobs.stop(job)
        # This call created these folders, and they would block a retry.
        for path in paths:
            shutil.rmtree(path, ignore_errors=True)
        raise
    # This runs here, not in the graph, so that the caller's group object sees the metadata.
    finish()
    return []
