"""The variance of a Zarr array of any size, from joblib workers that each stream one block.

python examples/variance_with_joblib.py ARRAY [WORKERS]

ARRAY is any Zarr array, or a level of an image, such as sample.ome.zarr/0. It needs joblib.
"""

import sys

import numpy as np
from joblib import Parallel, delayed

import zarramid as zm


def main(path: str, workers: str = "32") -> None:
    array = zm.open_array(path)
    blocks = array.blocks(count=int(workers))
    parallel = Parallel(n_jobs=int(workers))

    # Only a block's location is sent to the worker, and np.var streams it instead of loading it.
    variances = parallel(delayed(np.var)(block) for block in blocks)
    print("variance of each block:", *variances)

    # The mean of those is not the whole array's variance. Merging the blocks' statistics gives that.
    whole = zm.Stats.merge(parallel(delayed(block.stats)() for block in blocks))
    print("variance:", whole.var)

    # On one machine, the engine's own threads do the same.
    print("variance without joblib:", array.stats().var)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
