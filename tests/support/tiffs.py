"""TIFFs of every layout, type, compression and dialect, as tifffile writes them."""

import random
from dataclasses import dataclass

import numpy as np
import tifffile

from helpers import DTYPES

NOT_OME = ("uint64", "int64", "float16")


@dataclass
class Written:
    axes: str
    pixels: np.ndarray
    #: How far a pixel may be off.
    tolerance: int
    settings: dict


def write(path, seed, side=50):
    """Writes a random file determined by `seed`, with planes of up to `side` pixels each way."""
    chance = random.Random(seed)
    dialect = chance.choice(["plain", "shaped", "ome", "ome", "imagej"])
    types = {"imagej": ["uint8", "uint16", "float32"], "ome": [it for it in DTYPES[1:] if it not in NOT_OME]}
    dtype = np.dtype(chance.choice(types.get(dialect, DTYPES)))
    compression = chance.choice([None, None, "lzw", "zlib", "zstd", "packbits"])
    if chance.random() < 0.1:
        dtype, compression = np.dtype("uint8"), "jpeg"
    settings = {"compression": compression, "byteorder": chance.choice("<>"), "photometric": "minisblack"}

    stack = "".join(chance.sample("TZC", chance.randint(0, 3)))
    stack = {"plain": "Z"[: len(stack)], "imagej": "".join(it for it in "TZC" if it in stack)}.get(
        dialect, stack
    )
    axes = stack + "YX"
    if (
        "C" not in stack
        and dtype.kind != "b"
        and chance.random() < 0.35
        and (dialect != "imagej" or dtype == "u1")
    ):
        is_planar = dialect != "imagej" and compression != "jpeg" and chance.random() < 0.5
        axes = stack + ("SYX" if is_planar else "YXS")
        settings |= {"photometric": "rgb", "planarconfig": "separate" if is_planar else "contig"}
    shape = [
        {"Y": chance.randint(side // 3, side), "X": chance.randint(side // 3, side), "S": 3}.get(
            it, chance.randint(2, 3)
        )
        for it in axes
    ]

    if dialect != "imagej" and chance.random() < 0.4:
        settings["tile"] = (16 * chance.randint(1, 2), 16 * chance.randint(1, 3))
    else:
        settings["rowsperstrip"] = (
            16 * chance.randint(1, 4) if compression == "jpeg" else chance.randint(1, 60)
        )
    settings["bigtiff"] = dialect != "imagej" and chance.random() < 0.3
    if (
        compression in ("lzw", "zlib", "zstd")
        and dtype.kind != "b"
        and (dtype.kind == "f" or dtype.itemsize < 8)
    ):
        settings["predictor"] = chance.random() < 0.5
    pixels = (
        np.random.default_rng(seed).integers(0, 256, (*shape, dtype.itemsize), "uint8").view(dtype)[..., 0]
    )
    if dtype.kind == "b":
        pixels = pixels.view("uint8") > 127
    elif compression == "jpeg":
        pixels = (120 + 90 * np.sin(np.indices(shape).sum(0) / 30)).astype(dtype)
    elif (
        dtype.kind == "u"
        and dtype.itemsize < 8
        and not compression
        and dialect == "plain"
        and "tile" not in settings
    ):
        settings["bitspersample"] = bits = chance.randint(4 * dtype.itemsize + 1, 8 * dtype.itemsize)
        pixels, settings["byteorder"] = pixels >> (8 * dtype.itemsize - bits), "<"
        if bits == 24:
            del settings["bitspersample"]

    metadata = None if dialect == "plain" else {"axes": axes}
    tifffile.imwrite(
        path, pixels, metadata=metadata, ome=dialect == "ome", imagej=dialect == "imagej", **settings
    )
    is_lossy = compression == "jpeg"
    return Written(
        axes, tifffile.imread(path) if is_lossy else pixels, 4 * is_lossy, settings | {"dialect": dialect}
    )


def in_stored_order(axes, pixels):
    """Tifffile's axes and pixels, as they are stored."""
    axes = axes.lower().translate(str.maketrans("sqi", "czz"))
    order = sorted(range(len(axes)), key=lambda axis: min("tczyx".index(axes[axis]), 2))
    return "".join(axes[axis] for axis in order), pixels.transpose(order)


def write_set(folder, pixels):
    """A plain TIFF for each of the z planes of `pixels`, and the companion file that joins them."""
    planes = ""
    for z, plane in enumerate(pixels):
        tifffile.imwrite(folder / f"plane {z}.tif", plane, metadata=None)
        planes += f'<TiffData FirstZ="{z}"><UUID FileName="plane {z}.tif">urn:uuid:{z}</UUID></TiffData>'
    sizes = " ".join(
        f'Size{axis}="{size}"' for axis, size in zip("TCZYX", (1, 1, *pixels.shape), strict=True)
    )
    (folder / "set.companion.ome").write_text(
        '<?xml version="1.0"?>\n<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">\n'
        f'<Image Name="set"><Pixels DimensionOrder="XYZCT" Type="{pixels.dtype}" PhysicalSizeZ="2.5"\n'
        f'{sizes}><Channel Name="DAPI"/>\n{planes}</Pixels></Image></OME>\n'
    )
    return folder / "set.companion.ome"
