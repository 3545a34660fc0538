"""Writes a small OME-TIFF of made-up cells, with nothing but Python's standard library.

python3 scripts/make_sample.py [sample.ome.tif]
"""

import math
import random
import struct
import sys
from array import array
from pathlib import Path

WIDTH, HEIGHT, DEPTH = 600, 400, 5
OME_XML = f"""<?xml version="1.0" encoding="UTF-8"?>
<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">
  <Image ID="Image:0" Name="sample">
    <Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" SizeX="{WIDTH}" SizeY="{HEIGHT}"
        SizeZ="{DEPTH}" SizeC="2" SizeT="1" PhysicalSizeX="0.325" PhysicalSizeY="0.325" PhysicalSizeZ="2">
      <Channel ID="Channel:0:0" Name="nuclei" Color="16777215" SamplesPerPixel="1"/>
      <Channel ID="Channel:0:1" Name="membranes" Color="-16711681" SamplesPerPixel="1"/>
      <TiffData/>
    </Pixels>
  </Image>
</OME>
"""
ASCII, SHORT, LONG = 2, 3, 4


def plane(z: int, *, membranes: bool) -> bytes:
    """Blobs or rings around the same cells, on a noisy background."""
    cells, noise = random.Random(0), random.Random(2 * z + membranes)
    pixels = array("H", (100 + byte // 16 for byte in noise.randbytes(WIDTH * HEIGHT)))
    for _ in range(30):
        row, column = cells.randrange(30, HEIGHT - 30), cells.randrange(30, WIDTH - 30)
        radius, brightness = cells.uniform(14, 24), 2000 / (1 + (z - cells.uniform(0, DEPTH)) ** 2)
        for y in range(-30, 30):
            for x in range(-30, 30):
                distance = math.hypot(y, x) / radius
                falloff = (10 * (distance - 1)) ** 2 if membranes else (1.8 * distance) ** 4
                pixels[(row + y) * WIDTH + column + x] += int(brightness * math.exp(-falloff))
    return pixels.tobytes()


def tiff(planes: list[bytes], description: bytes) -> bytes:
    """The header, the description, the pixels, and then one directory per plane."""
    description += b"\0" * (2 - len(description) % 2)
    start = 8 + len(description)
    out = bytearray(b"II*\0" + struct.pack("<I", start + sum(map(len, planes))))
    out += description + b"".join(planes)
    for number, pixels in enumerate(planes):
        tags = [
            (256, LONG, 1, WIDTH),
            (257, LONG, 1, HEIGHT),
            (258, SHORT, 1, 16),  # bits per sample
            (262, SHORT, 1, 1),  # black is zero
            *([(270, ASCII, len(description), 8)] if number == 0 else []),
            (273, LONG, 1, start + number * len(pixels)),  # where the one strip is
            (278, LONG, 1, HEIGHT),
            (279, LONG, 1, len(pixels)),
        ]
        out += struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        out += struct.pack("<I", len(out) + 4 if number + 1 < len(planes) else 0)
    return bytes(out)


if __name__ == "__main__":
    planes = [plane(z, membranes=membranes) for membranes in (False, True) for z in range(DEPTH)]
    Path(sys.argv[1] if len(sys.argv) > 1 else "sample.ome.tif").write_bytes(tiff(planes, OME_XML.encode()))
