"""The public names. Each subpackage imports only from those before it in this list.

`_base`, `_storage`, `_zarr`, `_formats`, `_ops`, `_pyramid`, `_handles`, `_workflows`, `compat`.
"""

from zarramid._base.types import Channel
from zarramid._core import FormatError, IncompleteError, ZarramidError
from zarramid._handles.image import Image, open_image
from zarramid._handles.mosaic import Mosaic, open_mosaic
from zarramid._handles.plate import Plate, open_plate
from zarramid._ops.block_function import Position
from zarramid._ops.fuse import fuse
from zarramid._ops.lazy import Lazy, LazyPlate
from zarramid._ops.map_blocks import Mapped, map_blocks
from zarramid._ops.steps import concat, project, relabel, select
from zarramid._workflows.convert import Conversion, convert
from zarramid._workflows.create import create_image, create_labels, create_mosaic
from zarramid._workflows.illumination import Correction, correct_illumination, estimate_flatfield
from zarramid._workflows.measure import measure, write_table
from zarramid._workflows.pack import pack
from zarramid._workflows.segment import segment
from zarramid._workflows.verify import Problem, Remark, Report, verify
from zarramid._workflows.write import build_pyramid, write_array, write_image, write_labels
from zarramid._workflows.write_plate import write_plate
from zarramid._zarr.array import Array, open_array
from zarramid._zarr.blocks import Block
from zarramid._zarr.stats import Stats
from zarramid._zarr.table import Table

__all__ = [
    "Array",
    "Block",
    "Channel",
    "Conversion",
    "Correction",
    "FormatError",
    "Image",
    "IncompleteError",
    "Lazy",
    "LazyPlate",
    "Mapped",
    "Mosaic",
    "Plate",
    "Position",
    "Problem",
    "Remark",
    "Report",
    "Stats",
    "Table",
    "ZarramidError",
    "build_pyramid",
    "concat",
    "convert",
    "correct_illumination",
    "create_image",
    "create_labels",
    "create_mosaic",
    "estimate_flatfield",
    "fuse",
    "map_blocks",
    "measure",
    "open_array",
    "open_image",
    "open_mosaic",
    "open_plate",
    "pack",
    "project",
    "relabel",
    "segment",
    "select",
    "verify",
    "write_array",
    "write_image",
    "write_labels",
    "write_plate",
    "write_table",
]
