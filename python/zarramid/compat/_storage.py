"""Converts `chunks` and `storage_options` to the engine's options."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from zarramid._workflows.jobs import Options
from zarramid.compat._coordinates import Axes

StorageOptions: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]]
Chunks: TypeAlias = int | Sequence[Any]

#: Settings of zarr-python that are accepted only with values that match the engine's fixed behaviour.
_FIXED: dict[str, tuple[Any, ...]] = {
    "filters": (None, "auto", [], ()),
    "order": (None, "C"),
    "serializer": ("auto",),
    "write_empty_chunks": (None, False),
}
#: Options that the engine takes once for all levels.
_SHARED = ("fill_value", "overwrite")
_SHUFFLES = {0: "none", 1: "byte", 2: "bit", "noshuffle": "none", "shuffle": "byte", "bitshuffle": "bit"}


def storage_for(
    given: StorageOptions | None, chunks: Chunks | None, axes: Axes, dtype: Any, levels: int
) -> tuple[Options, list[Options]]:
    """Returns the options shared by all levels, and each level's overrides."""
    shared = _translate({"chunks": chunks}, axes, dtype)
    if given is None or isinstance(given, Mapping) or len(given) == 0:
        options = _translate(given if isinstance(given, Mapping) else {}, axes, dtype)
        if shared and options.get("chunks", shared["chunks"]) != shared["chunks"]:
            raise ValueError(f"chunks={chunks} and the chunks in storage_options disagree. Give only one")
        return {**shared, **options}, [{} for _ in range(levels)]
    if len(given) != levels:
        raise ValueError(
            f"storage_options is for {len(given)} levels, but there are {levels}. "
            "Give one dict for each level, or one for all"
        )
    each = [_translate(level, axes, dtype) for level in given]
    for key in _SHARED:
        values = [level.pop(key, None) for level in each]
        if len(set(map(repr, values))) > 1:
            raise ValueError(f"storage_options has {key} {values}. Give all levels the same")
        if values[0] is not None:
            shared[key] = values[0]
    if all(level == each[0] for level in each):
        return {**shared, **each[0]}, [{} for _ in each]
    return shared, each


def _translate(given: Mapping[str, Any], axes: Axes, dtype: Any) -> Options:
    for first, second in (("compressor", "compressors"), ("dimension_separator", "chunk_key_encoding")):
        if first in given and second in given:
            raise ValueError(f"storage_options has both {first} and {second}. Give only one")
    options: Options = {}
    for key, value in given.items():
        if key in ("chunks", "shards"):
            options[key] = _lengths(key, value, axes)
        elif key in ("compressor", "compressors"):
            options.update(_codec(key, value, dtype))
        elif key == "dimension_separator":
            options["separator"] = value
        elif key == "chunk_key_encoding":
            options.update(_key_encoding(value))
        elif key in (*_SHARED, "checksum"):
            options[key] = value
        elif value not in _FIXED.get(key, ()):
            raise ValueError(
                f"storage_options has {key}={value!r}, which is not supported. "
                "Give only chunks, shards, compressor, dimension_separator, fill_value and checksum"
            )
    return {key: value for key, value in options.items() if value is not None}


def _key_encoding(value: Any) -> Options:
    name, settings = _configuration(value)
    if name not in ("v2", "default") or settings.keys() - {"separator"}:
        raise ValueError(f"chunk_key_encoding={value!r} is not supported. Give dimension_separator instead")
    return {"separator": settings.get("separator", "." if name == "v2" else "/"), "key_encoding": name}


def check_key_encoding(levels: Sequence[Options], zarr_format: int) -> None:
    """Removes "key_encoding" from the options, and checks that it is the Zarr format's default."""
    usual = "v2" if zarr_format == 2 else "default"
    for options in levels:
        if (name := options.pop("key_encoding", usual)) != usual:
            raise ValueError(
                f"chunk_key_encoding {name!r} is not that of Zarr v{zarr_format}. "
                "Give dimension_separator instead"
            )


def _lengths(key: str, value: Any, axes: Axes) -> Any:
    if value is None or value is True or (isinstance(value, str) and value == "auto"):
        return "auto" if key == "shards" and value else None
    if value is False or isinstance(value, Integral):
        value = [-1 if value is False else value] * len(axes.names)
    if not isinstance(value, tuple | list | np.ndarray) or len(value) > len(axes.names):
        raise ValueError(f"{key}={value!r} doesn't fit the axes {axes.names}. Give one length for each")
    # A short sequence applies to the last axes. The other axes are not split.
    padded = [*[None] * (len(axes.names) - len(value)), *value]
    return axes.by_name([_length(key, length) for length in padded])


def _length(key: str, length: Any) -> Any:
    if not isinstance(length, tuple | list):
        return -1 if length is None else length
    # The `chunks` of a dask array, which list every block.
    if len(set(length[:-1])) > 1 or length[-1] > length[0]:
        raise ValueError(f"{key} has the uneven lengths {length}, which Zarr can't store. Give one length")
    return length[0]


def _configuration(value: Any) -> tuple[Any, dict[str, Any]]:
    """The name and settings of an object of numcodecs or zarr-python, or of its JSON form."""
    for method in ("get_config", "to_dict"):
        if hasattr(value, method):
            value = getattr(value, method)()
    settings = dict(value) if isinstance(value, Mapping) else {"name": value}
    name = settings.pop("id", None) or settings.pop("name", None)
    return name, dict(settings.get("configuration", settings))


def _codec(key: str, value: Any, dtype: Any) -> Options:
    if isinstance(value, list | tuple) and len(value) < 2:
        value = value[0] if value else None
    if value is None:
        return {"codec": "none"}
    name, settings = _configuration(value)
    if name in ("auto", "default"):
        return {}
    options: Options = {}
    if name == "blosc" and settings.get("cname", "lz4") in ("zstd", "lz4"):
        size, shuffle = np.dtype(dtype).itemsize, settings.pop("shuffle", 1)
        if shuffle == -1:
            shuffle = 2 if size == 1 else 1
        # zarr-python's codec has typesize 1 until it is attached to an array.
        if settings.get("typesize") in (1, size):
            del settings["typesize"]
        codec = f"blosc-{settings.pop('cname', 'lz4')}:{settings.pop('clevel', 5)}"
        options = {"codec": codec, "shuffle": _SHUFFLES.get(shuffle, shuffle)}
    elif name == "zstd":
        # Zstandard's level 0 stands for its default.
        options = {"codec": f"zstd:{settings.pop('level', 0) or 3}"}
    elif name == "gzip":
        options = {"codec": f"gzip:{settings.pop('level', 6)}"}
    if not options or any(settings.values()):
        raise ValueError(
            f"{key}={value!r} is not supported. Give None, or one of Zstd, GZip and Blosc with zstd or lz4, "
            "and set no more than its level and shuffle"
        )
    return options
