"""Reading stored Zarr arrays: slices, blocks, statistics, attributes and dask arrays."""
