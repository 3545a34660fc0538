"""The drivers that write a pyramid from Python: dask, and live region writes."""
