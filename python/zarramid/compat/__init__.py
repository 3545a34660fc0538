"""A drop-in replacement for ome-zarr-py's writer: scripts need only change their imports.

`ome_zarr.writer`, `.io`, `.scale` and `.format` each have a module of the same name here.
"""

from importlib.util import find_spec as _find_spec

if _find_spec("zarr") is None:
    raise ImportError('zarramid.compat needs zarr-python. Run: pip install "zarr>=3"')

from zarramid.compat.format import (
    CurrentFormat,
    Format,
    FormatV01,
    FormatV02,
    FormatV03,
    FormatV04,
    FormatV05,
    format_from_version,
)
from zarramid.compat.io import ZarrLocation, parse_url
from zarramid.compat.scale import Methods, Scaler
from zarramid.compat.writer import (
    add_metadata,
    get_metadata,
    write_image,
    write_label_metadata,
    write_labels,
    write_multiscale,
    write_multiscale_labels,
    write_multiscales_metadata,
    write_plate_metadata,
    write_well_metadata,
)

__all__ = [
    "CurrentFormat",
    "Format",
    "FormatV01",
    "FormatV02",
    "FormatV03",
    "FormatV04",
    "FormatV05",
    "Methods",
    "Scaler",
    "ZarrLocation",
    "add_metadata",
    "format_from_version",
    "get_metadata",
    "parse_url",
    "write_image",
    "write_label_metadata",
    "write_labels",
    "write_multiscale",
    "write_multiscale_labels",
    "write_multiscales_metadata",
    "write_plate_metadata",
    "write_well_metadata",
]
