"""Sources of pixels: files, numpy arrays, xarrays and other array-likes."""
