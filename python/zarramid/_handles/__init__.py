"""`Image`, `Plate` and `Mosaic`, which combine reading from `_zarr` with writing from `_pyramid`."""
