"""From a microscope's file to labelled nuclei: select, project, smooth and segment. It needs scikit-image.

python examples/file_to_labels.py stack.czi DAPI out.ome.zarr [block size]

The pixel size and the channel's name come from the file. Kill the script and run it again: it repeats no
finished work, apart from two blocks that show that the job is the same.
"""

import sys

import numpy as np
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.segmentation import watershed

import zarramid as zm

SOURCE, CHANNEL, DEST = sys.argv[1:4]
BLOCKS = int(sys.argv[4]) if sys.argv[4:] else 1024


def smooth(pixels: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(pixels, sigma=2)


class Watershed:
    """Each process makes one instance. For Cellpose or StarDist, load the model in `__init__`."""

    def __init__(self) -> None:
        self.threshold = zm.open_image(DEST).levels[-1].percentile(75)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        mask = pixels > self.threshold
        depth = ndimage.distance_transform_edt(mask)
        seeds = np.zeros(pixels.shape, bool)
        seeds[tuple(peak_local_max(depth, min_distance=8, exclude_border=False).T)] = True
        return watershed(-depth, ndimage.label(seeds)[0], mask=mask)


projection = zm.project(zm.select(SOURCE, c=CHANNEL), "z")
image = zm.write_image(projection, DEST, resume=True)

smoothed = zm.map_blocks(smooth, image, blocks=BLOCKS, halo=8)
nuclei = zm.segment(
    Watershed, image, "nuclei", source=smoothed, blocks=BLOCKS, min_size=20, concurrency=1, resume=True
)
print(np.max(nuclei), "nuclei in", image.channels[0].name, "at", image.scale, image.units)
