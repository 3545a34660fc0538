"""The peers of `facility.py`, as programs: `fuse FOLDER OUTPUT` or `export FILE OUTPUT LEVEL`."""

import os
import sys
from pathlib import Path

import numpy as np
import tifffile


def fuse(folder: str, output: str) -> None:
    """Writes only the full resolution, blended by multiview-stitcher's default weights."""
    import dask.array
    from multiview_stitcher import fusion, spatial_image_utils

    tiles = []
    for path in Path(folder).iterdir():
        pixels = tifffile.xml2dict(tifffile.tiffcomment(path))["OME"]["Image"]["Pixels"]
        tiles.append(
            spatial_image_utils.get_sim_from_array(
                dask.array.from_array(tifffile.memmap(path, mode="r"), chunks=-1, name=False),
                dims=["y", "x"],
                scale={axis: pixels[f"PhysicalSize{axis.upper()}"] for axis in "yx"},
                translation={axis: pixels["Plane"][f"Position{axis.upper()}"] for axis in "yx"},
                transform_key="stage",
            )
        )
    fusion.fuse(tiles, transform_key="stage", output_chunksize=2048).data.to_zarr(output)


def export(source: str, output: str, level: str) -> None:
    options = {
        "tile": (512, 512),
        "compression": "zlib",
        "compressionargs": {"level": int(level)},
        "predictor": True,
    }
    options |= {"photometric": "minisblack", "maxworkers": len(os.sched_getaffinity(0))}
    pixels = tifffile.memmap(source, mode="r")
    with tifffile.TiffWriter(output, bigtiff=True) as tiff:
        tiff.write(pixels, subifds=3, metadata={"axes": "ZYX"}, **options)
        for _ in range(3):
            smaller = np.empty((len(pixels), pixels.shape[1] // 2, pixels.shape[2] // 2), pixels.dtype)
            for plane, out in zip(pixels, smaller, strict=True):
                rows = np.add(plane[::2], plane[1::2], dtype="uint32")
                out[:] = (rows[:, ::2] + rows[:, 1::2] + 2) >> 2
            tiff.write(pixels := smaller, subfiletype=1, **options)


if __name__ == "__main__":
    {"fuse": fuse, "export": export}[sys.argv[1]](*sys.argv[2:])
