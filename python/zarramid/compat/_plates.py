"""The functions that write plate and well metadata. Scripts write the images separately."""

from collections.abc import Mapping, Sequence
from typing import Any

from zarramid.compat._groups import GroupLike, json_copy, set_ngff, version_of, versioned, writable_group
from zarramid.compat.format import Format


def write_plate_metadata(
    group: GroupLike,
    rows: Sequence[str],
    columns: Sequence[str],
    wells: Sequence[str | Mapping[str, Any]],
    fmt: Format | None = None,
    acquisitions: Sequence[Mapping[str, Any]] | None = None,
    field_count: int | None = None,
    name: str | None = None,
) -> None:
    """Makes `group` a plate. Each well is a path such as "B/3", or NGFF's dict for it."""
    if len(wells) == 0:
        raise ValueError('wells is empty, and a plate needs one. Give their paths, such as "A/1"')
    for acquisition in json_copy(acquisitions or []):
        if not isinstance(acquisition, dict) or not isinstance(acquisition.get("id"), int):
            raise ValueError(f'acquisitions has {acquisition!r}, which has no id. Give each an integer "id"')
    optional = {"name": name, "field_count": field_count, "acquisitions": acquisitions}
    plate = {
        "rows": _names("rows", rows),
        "columns": _names("columns", columns),
        "wells": [_well(well, list(rows), list(columns)) for well in wells],
        **{key: value for key, value in optional.items() if value is not None},
    }
    group = writable_group(group, fmt)
    # Some readers of version 0.5 still look for the version here.
    set_ngff(group, {"plate": {**plate, "version": version_of(group)}})


def write_well_metadata(
    group: GroupLike, images: Sequence[str | Mapping[str, Any]], fmt: Format | None = None
) -> None:
    """Makes `group` a well. Each image is a path, or a dict with "path" and optionally "acquisition"."""
    entries = json_copy([image if isinstance(image, Mapping) else {"path": image} for image in images])
    for entry in entries:
        if not isinstance(entry.get("path"), str) or not isinstance(entry.get("acquisition", 0), int):
            raise ValueError(
                f'images has {entry!r}, which names no image. Give a "path" as text, and any "acquisition" '
                "as an integer"
            )
    group = writable_group(group, fmt)
    set_ngff(group, {"well": versioned(group, {"images": entries})})


def _names(argument: str, names: Sequence[str]) -> list[dict[str, str]]:
    is_plain = all(isinstance(name, str) and name.isascii() and name.isalnum() for name in names)
    if not is_plain or len(set(names)) < len(names):
        raise ValueError(f"{argument}={names!r} can't be stored. Give distinct strings of letters and digits")
    return [{"name": name} for name in names]


def _well(well: str | Mapping[str, Any], rows: list[str], columns: list[str]) -> dict[str, Any]:
    given = dict(well) if isinstance(well, Mapping) else {"path": well}
    row, _, column = str(given.get("path")).partition("/")
    if row not in rows or column not in columns:
        raise ValueError(
            f'wells has {well!r}, which is not on the plate. Give a path of the form "row/column"'
        )
    position = {"rowIndex": rows.index(row), "columnIndex": columns.index(column)}
    if any(given.get(key, index) != index for key, index in position.items()):
        raise ValueError(
            f"wells has {well!r}, but that path is at {position}. Correct it, or give only the path"
        )
    return {**given, **position}
