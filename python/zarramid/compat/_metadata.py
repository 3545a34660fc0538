"""The functions that write only metadata, and the `**metadata` argument of the writers."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import zarr

from zarramid._storage.zarr_groups import refresh
from zarramid.compat._coordinates import AxesLike, parse_axes, parse_transformations
from zarramid.compat._groups import (
    GroupLike,
    get_ngff,
    json_copy,
    local_path,
    set_ngff,
    versioned,
    writable_group,
)
from zarramid.compat.format import Format

#: Keywords that would break the multiscales entry, or that are clearly meant as options.
_NOT_METADATA = {
    *("datasets", "version", "scaler", "scale_factors", "method", "compressor", "compressors", "overwrite"),
    *("levels", "factors", "shards", "codec", "fill_value", "translation", "units", "channels", "attrs"),
    *("threads", "memory", "scheduler", "progress", "label_metadata", "colors", "properties"),
}
#: Deferred label images may finish on several threads at once, and each adds itself to one list.
_LISTING = threading.Lock()


@dataclass(frozen=True)
class Extras:
    """A writer's `**metadata`, grouped by where it is stored."""

    multiscale: dict[str, Any]
    omero: dict[str, Any] | None
    label: dict[str, Any]

    @staticmethod
    def parse(metadata: Mapping[str, Any], label_metadata: Mapping[str, Any] | None = None) -> "Extras":
        if refused := sorted(metadata.keys() & _NOT_METADATA):
            raise TypeError(
                f"{refused[0]} is not an argument here, and would only be stored as metadata. "
                "Leave it out, or use zarramid's own writers"
            )
        rest = json_copy({key: value for key, value in metadata.items() if value is not None})
        if not isinstance(nested := rest.get("metadata", {}), dict):
            raise TypeError(f"metadata={nested!r} is not a dict. Give one")
        if "omero" in rest and "omero" in nested:
            raise ValueError("omero is given both by itself and within metadata. Give only one")
        omero = rest.pop("omero", None) or nested.pop("omero", None)
        if omero is not None and not isinstance(omero, dict):
            raise TypeError(f'omero={omero!r} is not a dict. Give one with a list of "channels"')
        if not nested:
            rest.pop("metadata", None)
        label = {**rest.pop("image-label", {}), **json_copy(label_metadata or {})}
        return Extras(rest, omero, label)

    def __bool__(self) -> bool:
        return bool(self.multiscale or self.omero or self.label)

    def merged_into(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Returns an image's NGFF metadata with these extras added."""
        first, *others = stored["multiscales"]
        entries = {**stored, "multiscales": [_merged(first, self.multiscale), *others]}
        if self.label:
            entries["image-label"] = {**stored.get("image-label", {}), **self.label}
        if self.omero:
            entries["omero"] = omero = _merged(stored.get("omero", {}), self.omero)
            # Viewers need a colour and a window for each channel, so the stored ones fill any gaps.
            ours, theirs = stored.get("omero", {}).get("channels", []), self.omero.get("channels", [])
            if theirs and len(ours) == len(theirs):
                omero["channels"] = list(map(_merged, ours, theirs))
        return entries

    def add_to(self, group: zarr.Group, path: str = "") -> None:
        """Adds these extras to the image at `path` in `group`."""
        image = zarr.open_group(group.store_path / path, mode="r+", use_consolidated=False)
        set_ngff(image, self.merged_into(get_ngff(image)))
        refresh(group)


def _merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """Updates `old` with `new`. Dicts that both have under one key are merged too."""
    both = [key for key in new if isinstance(new[key], Mapping) and isinstance(old.get(key), Mapping)]
    return {**old, **new, **{key: {**old[key], **new[key]} for key in both}}


def get_metadata(group: GroupLike) -> dict[str, Any]:
    """Returns a copy of the group's NGFF metadata, for any version."""
    if isinstance(group, str | os.PathLike):
        group = zarr.open_group(local_path(group), mode="r")
    return get_ngff(group)


def add_metadata(group: GroupLike, metadata: Mapping[str, Any], fmt: Format | None = None) -> None:
    """Adds entries such as "omero" to the group's NGFF metadata. A dict is merged into an existing one."""
    group = writable_group(group, fmt)
    set_ngff(group, _merged(get_ngff(group), metadata))


def write_multiscales_metadata(
    group: GroupLike,
    datasets: Sequence[Mapping[str, Any]],
    fmt: Format | None = None,
    axes: AxesLike | None = None,
    axes_units: Mapping[str, str] | str | None = None,
    name: str | None = None,
    **metadata: Any,
) -> None:
    """Writes the metadata for existing arrays. Each dataset has "path" and "coordinateTransformations"."""
    if isinstance(axes_units, str):
        # In ome-zarr-py 0.9, the name came fifth.
        if name is not None:
            raise TypeError(f"axes_units={axes_units!r} doesn't say which axis is which. Give a dict by axis")
        name, axes_units = axes_units, None
    if not datasets or not all(isinstance(one, Mapping) and one.get("path") for one in datasets):
        raise ValueError(f'datasets={datasets!r} names no levels. Give a dict with a "path" for each')
    listed = [dataset.get("coordinateTransformations", []) for dataset in datasets]
    ndim = len(axes) if axes else max((len(step.get("scale", ())) for step in listed[0]), default=0)
    parse_transformations(listed, ndim, len(datasets))
    described, extras = parse_axes(axes, axes_units, ndim).to_json(), Extras.parse(metadata)
    group = writable_group(group, fmt)
    describe(group, {"name": name or group.name, "axes": described, "datasets": datasets}, extras)


def describe(group: zarr.Group, multiscale: Mapping[str, Any], extras: Extras) -> None:
    """Writes the multiscales metadata that makes `group` an image, in one write."""
    stored = get_ngff(writable_group(group, None))
    set_ngff(group, extras.merged_into({**stored, "multiscales": [versioned(group, multiscale)]}))


def write_label_metadata(
    group: GroupLike,
    name: str,
    colors: Sequence[Mapping[str, Any]] | None = None,
    properties: Sequence[Mapping[str, Any]] | None = None,
    fmt: Format | None = None,
    **metadata: Any,
) -> None:
    """Marks the image `name` as a label image, and lists it in `group`, an image's "labels" group."""
    group = writable_group(group, fmt)
    if not isinstance(label := group.get(name), zarr.Group):
        raise FileNotFoundError(f"{group} has no group {name!r}. Write the label image first")
    given = {"colors": colors, "properties": properties}
    entry = {**metadata, **{key: value for key, value in given.items() if value is not None}}
    add_metadata(label, {"image-label": versioned(label, entry)})
    with _LISTING:
        refresh(group)
        if name not in (names := get_ngff(group).get("labels", [])):
            set_ngff(group, {"labels": [*names, name]})
