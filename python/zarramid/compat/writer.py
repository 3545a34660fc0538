"""Replaces `ome_zarr.writer`."""

from zarramid.compat._given_levels import write_multiscale, write_multiscale_labels
from zarramid.compat._images import write_image, write_labels
from zarramid.compat._metadata import (
    add_metadata,
    get_metadata,
    write_label_metadata,
    write_multiscales_metadata,
)
from zarramid.compat._plates import write_plate_metadata, write_well_metadata
from zarramid.compat.format import CurrentFormat, Format, FormatV04
from zarramid.compat.scale import Methods, Scaler

__all__ = [
    "CurrentFormat",
    "Format",
    "FormatV04",
    "Methods",
    "Scaler",
    "add_metadata",
    "get_metadata",
    "write_image",
    "write_label_metadata",
    "write_labels",
    "write_multiscale",
    "write_multiscale_labels",
    "write_multiscales_metadata",
    "write_plate_metadata",
    "write_well_metadata",
]
