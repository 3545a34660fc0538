"""The job of segment.py on a cluster. The workers compute, encode and store; this process sees no pixels.

python examples/segment_on_cluster.py [out.ome.zarr]

It needs dask with distributed: pip install "zarramid[distributed]"

For SLURM, install dask-jobqueue, write to a disk that all nodes share, and make the cluster like this:

    from dask_jobqueue import SLURMCluster

    cluster = SLURMCluster(
        queue="gpu", cores=4, processes=1, memory="32GB", walltime="08:00:00",
        job_extra_directives=["--gres=gpu:1"], worker_extra_args=["--resources", "GPU=1"],
    )
    cluster.scale(jobs=8)
"""

import sys

import dask
from distributed import Client, LocalCluster
from segment import lazy_image, lazy_labels

import zarramid as zm

DEST = sys.argv[1] if len(sys.argv) > 1 else "out.ome.zarr"

if __name__ == "__main__":
    image = lazy_image()
    # Only the model needs the GPU, so a worker's other threads encode meanwhile.
    with dask.annotate(resources={"GPU": 1}, retries=2):
        labels = lazy_labels(image)

    cluster = LocalCluster(
        n_workers=2, resources={"GPU": 1}, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        written = zm.write_image(
            image,
            DEST,
            labels={"nuclei": labels},
            axes="zyx",
            scale=(2, 0.325, 0.325),
            units="um",
            chunks=(1, 512, 512),
            scheduler=client,
        )
    print(written, written.labels["nuclei"], sep="\n")
