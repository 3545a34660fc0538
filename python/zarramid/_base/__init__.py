"""Type aliases, indexing, progress and the detection of optional libraries."""
