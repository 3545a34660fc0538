"""Finds the true positions of tiles with multiview-stitcher, and fuses them with zarramid.

python examples/stitch_tiles.py [out.ome.zarr]

It makes its own tiles, whose stage positions are a few pixels off. It needs multiview-stitcher and scipy.
"""

import sys
import tempfile

import numpy as np
from multiview_stitcher import msi_utils, registration, spatial_image_utils
from scipy import ndimage

import zarramid as zm

DEST = sys.argv[1] if len(sys.argv) > 1 else "out.ome.zarr"
PIXEL_SIZE = 0.5


def acquire(scene: np.ndarray, folder: str) -> list[zm.Image]:
    """A stand-in for a microscope. With your own files: `[zm.open_image(path) for path in paths]`."""
    errors = [(0, 0), (3, -4), (-2, 2), (4, 5)]
    tiles = []
    for number, ((row, column), error) in enumerate(zip(np.ndindex(2, 2), errors, strict=True)):
        y, x = 160 * row, 160 * column
        stage = np.add((y, x), error) * PIXEL_SIZE
        path = f"{folder}/{number}.ome.zarr"
        tiles.append(
            zm.write_image(
                scene[y : y + 200, x : x + 200], path, scale=PIXEL_SIZE, translation=stage, units="um"
            )
        )
    return tiles


def register(tiles: list[zm.Image]) -> list[dict[str, float]]:
    """Returns the translation of each tile at which it matches its neighbours."""
    stages = [dict(zip(tile.axes, tile.translation, strict=True)) for tile in tiles]
    views = [
        spatial_image_utils.get_sim_from_array(
            tile.to_dask(),
            dims=list(tile.axes),
            scale=dict(zip(tile.axes, tile.scale, strict=True)),
            translation=stage,
            transform_key="stage",
        )
        for tile, stage in zip(tiles, stages, strict=True)
    ]
    affines = registration.register(
        list(map(msi_utils.get_msim_from_sim, views)), reg_channel_index=0, transform_key="stage"
    )
    shifts = [np.asarray(affine).reshape(3, 3)[:2, 2] for affine in affines]
    return [{"y": stage["y"] + y, "x": stage["x"] + x} for stage, (y, x) in zip(stages, shifts, strict=True)]


# multiview-stitcher starts processes, which import this file again.
if __name__ == "__main__":
    noise = np.random.default_rng(0).uniform(0, 4000, (360, 360))
    specimen = ndimage.gaussian_filter(noise, 2).astype("uint16")
    with tempfile.TemporaryDirectory() as scratch:
        scan = acquire(specimen, scratch)
        image = zm.write_image(zm.fuse(scan, translations=register(scan), blend="linear"), DEST)
    print("equal to the specimen:", np.array_equal(image[...], specimen))
