"""Writes DeltaVision files."""

import struct

import numpy as np


def write_deltavision(path, pixels, sequence=0, order="<"):
    """`pixels` are tczyx. A plane has the time 2.5 t and the stage position (100, 200, 7 + z / 2)."""
    (t, c, z, y, x), layout = pixels.shape, [(1, 0, 2), (0, 2, 1), (0, 1, 2)][sequence]
    records = np.zeros((t, c, z, 8 + 32), order + "f4")
    records[..., 9:13] = np.stack(
        np.broadcast_arrays(2.5 * np.arange(t)[:, None, None], 100, 200, 7 + np.arange(z) / 2), -1
    )
    header = bytearray(1024)
    fields = {
        0: ("4i", x, y, t * c * z, 6),
        40: ("3f", 0.1, 0.1, 0.5),
        76: ("2f", 5, 900),
        92: ("iH", records.nbytes, 0xC0A0),
    }
    fields |= {128: ("2h", 8, 32), 180: ("2h", t, sequence), 196: ("3h", c, 435, 528)}
    for offset, (kinds, *values) in fields.items():
        struct.pack_into(order + kinds, header, offset, *values)
    stored = [
        part.transpose(*layout, *range(3, part.ndim)).tobytes()
        for part in (records, pixels.astype(order + "u2"))
    ]
    path.write_bytes(header + b"".join(stored))
    return path
