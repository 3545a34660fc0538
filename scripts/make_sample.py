"""Writes a small OME-TIFF that imitates a fluorescence z-stack of cultured cells.

python3 scripts/make_sample.py [sample.ome.tif]

One channel has nuclei, and the other has membranes, cytoplasm and vesicles. The pixels are the same in every
run. It needs only Python's standard library.
"""

import math
import random
import struct
import sys
from array import array
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from statistics import NormalDist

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
CELL_RADIUS = 52  # in pixels, where no neighbour is in the way
CAMERA_OFFSET = 100

#: The light that falls on each pixel of one plane, row by row.
Plane = list[float]


@dataclass
class Cell:
    y: float
    x: float
    z: float
    long_radius: float
    short_radius: float
    angle: float
    nucleus_brightness: float
    membrane_brightness: float


def place_cells(chance: random.Random) -> list[Cell]:
    """Scatters cells so that their nuclei don't touch, and leaves one corner bare."""
    cells: list[Cell] = []
    for _ in range(300):
        y, x = chance.uniform(0, HEIGHT), chance.uniform(0, WIDTH)
        if math.hypot(y - HEIGHT, x) > 170 and all(math.hypot(y - it.y, x - it.x) > 54 for it in cells):
            radius = chance.uniform(15, 22)
            cell = Cell(
                y=y,
                x=x,
                z=DEPTH // 2 + chance.uniform(-0.5, 0.5),
                long_radius=radius,
                short_radius=radius * chance.uniform(0.65, 0.9),
                angle=chance.uniform(0, math.pi),
                nucleus_brightness=chance.uniform(1100, 2000),
                membrane_brightness=chance.uniform(700, 1400),
            )
            cells.append(cell)
    return cells


def texture(chance: random.Random, grain: int) -> Plane:
    """Values from -1 to 1 that vary smoothly over about `grain` pixels."""
    steps = [(1 - math.cos(math.pi * step / grain)) / 2 for step in range(grain)]
    rows = []
    for _ in range(HEIGHT // grain + 2):
        knots = [chance.uniform(-1, 1) for _ in range(WIDTH // grain + 2)]
        rows.append([a + (b - a) * step for a, b in pairwise(knots) for step in steps][:WIDTH])
    return [
        a + (b - a) * step
        for above, below in pairwise(rows)
        for step in steps
        for a, b in zip(above, below, strict=True)
    ][: WIDTH * HEIGHT]


def around(y: float, x: float, reach: float) -> list[tuple[int, float, float]]:
    """The index of each pixel near a point, and its offset from that point in y and x."""
    rows = range(max(0, int(y - reach)), min(HEIGHT, int(y + reach) + 1))
    columns = range(max(0, int(x - reach)), min(WIDTH, int(x + reach) + 1))
    return [(row * WIDTH + column, row - y, column - x) for row, column in product(rows, columns)]


def draw_nuclei(cells: list[Cell], chance: random.Random) -> list[Plane]:
    """Ellipsoids with mottled chromatin, and a dark nucleolus each."""
    planes, chromatin = [[0.0] * (WIDTH * HEIGHT) for _ in range(DEPTH)], texture(chance, 3)
    for cell in cells:
        cos, sin = math.cos(cell.angle), math.sin(cell.angle)
        spot_y, spot_x = chance.uniform(-5, 5), chance.uniform(-5, 5)
        for index, dy, dx in around(cell.y, cell.x, 1.5 * cell.long_radius):
            along, across = (
                (dx * cos + dy * sin) / cell.long_radius,
                (dy * cos - dx * sin) / cell.short_radius,
            )
            nucleolus = math.exp(-((math.hypot(dy - spot_y, dx - spot_x) / 3.5) ** 2))
            light = cell.nucleus_brightness * (1 + 0.2 * chromatin[index] - 0.45 * nucleolus)
            for z, plane in enumerate(planes):
                plane[index] += light / (1 + math.hypot(along, across, (z - cell.z) / 2) ** 18)
    return planes


def draw_membranes(cells: list[Cell], chance: random.Random) -> list[Plane]:
    """A bright border where a cell ends or meets its neighbour, around dim cytoplasm with vesicles."""
    bend_y, bend_x, grain = texture(chance, 28), texture(chance, 28), texture(chance, 5)
    nearest, second = [math.inf] * (WIDTH * HEIGHT), [math.inf] * (WIDTH * HEIGHT)
    brightness = [0.0] * (WIDTH * HEIGHT)
    for cell in cells:
        for index, dy, dx in around(cell.y, cell.x, CELL_RADIUS + 14):
            distance = math.hypot(dy + 6 * bend_y[index], dx + 6 * bend_x[index])
            if distance < nearest[index]:
                second[index], nearest[index] = nearest[index], distance
                brightness[index] = cell.membrane_brightness
            elif distance < second[index]:
                second[index] = distance

    focused = [0.0] * (WIDTH * HEIGHT)
    for index, distance in enumerate(nearest):
        if distance < CELL_RADIUS + 6:
            to_border = min(CELL_RADIUS - distance, (second[index] - distance) / 2)
            membrane = 1 / (1 + (to_border / 1.4) ** 2)
            cytoplasm = 0.2 * min(1, distance / 24) ** 4 if to_border > 0 else 0
            focused[index] = brightness[index] * (membrane + cytoplasm) * (1 + 0.3 * grain[index])

    planes = [[light / (1 + 0.2 * (z - DEPTH // 2) ** 2) for light in focused] for z in range(DEPTH)]
    for cell in cells:
        for plane in chance.choices(planes, k=16):
            angle, distance = chance.uniform(0, math.tau), cell.long_radius + chance.uniform(1, 8)
            y, x = cell.y + distance * math.sin(angle), cell.x + distance * math.cos(angle)
            for index, dy, dx in around(y, x, 4):
                plane[index] += cell.membrane_brightness * math.exp(-(dy**2 + dx**2) / 3)
    return planes


def expose(plane: Plane, chance: random.Random) -> bytes:
    """The uint16 pixels that a camera records: an offset, and noise that grows with the light."""
    normal = [NormalDist().inv_cdf((byte + 0.5) / 256) for byte in range(256)]
    counts = [
        int(CAMERA_OFFSET + light + normal[byte] * math.sqrt(4 + light))
        for light, byte in zip(plane, chance.randbytes(len(plane)), strict=True)
    ]
    return array("H", counts).tobytes()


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
    chance = random.Random(0)
    cells = place_cells(chance)
    planes = [expose(plane, chance) for plane in draw_nuclei(cells, chance) + draw_membranes(cells, chance)]
    Path(sys.argv[1] if len(sys.argv) > 1 else "sample.ome.tif").write_bytes(tiff(planes, OME_XML.encode()))
