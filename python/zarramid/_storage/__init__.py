"""Paths, URLs and zarr-python groups, converted to the engine's addresses."""
