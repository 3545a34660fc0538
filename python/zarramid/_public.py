"""All that the package offers."""

from zarramid._array import Array, open_array
from zarramid._blocks import Block
from zarramid._core import FormatError, IncompleteError, ZarramidError
from zarramid._create import create_image, create_labels, create_mosaic
from zarramid._function import Position
from zarramid._illumination import Correction, correct_illumination
from zarramid._image import Image, open_image
from zarramid._mapped import Mapped, map_blocks
from zarramid._mosaic import Mosaic, open_mosaic
from zarramid._pack import pack
from zarramid._plate import Plate, open_plate
from zarramid._segment import segment
from zarramid._stats import Stats
from zarramid._types import Channel
from zarramid._verify import Problem, Remark, Report, verify
from zarramid._write import build_pyramid, write_array, write_image, write_labels
from zarramid._write_plate import write_plate

__all__ = [
    "Array",
    "Block",
    "Channel",
    "Correction",
    "FormatError",
    "Image",
    "IncompleteError",
    "Mapped",
    "Mosaic",
    "Plate",
    "Position",
    "Problem",
    "Remark",
    "Report",
    "Stats",
    "ZarramidError",
    "build_pyramid",
    "correct_illumination",
    "create_image",
    "create_labels",
    "create_mosaic",
    "map_blocks",
    "open_array",
    "open_image",
    "open_mosaic",
    "open_plate",
    "pack",
    "segment",
    "verify",
    "write_array",
    "write_image",
    "write_labels",
    "write_plate",
]
