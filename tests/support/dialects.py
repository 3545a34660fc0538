"""Writers of the TIFF dialects that tifffile reads, but doesn't write."""

import struct
from itertools import pairwise

import imagecodecs
import numpy as np

GRAY = {"metadata": None, "photometric": "minisblack"}
RGB = {"metadata": None, "photometric": "rgb"}
FORMATS = {3: "H", 4: "I", 5: "I", 9: "i", 11: "f"}


def write_pages(path, pages, wide=False, directories_at=16):
    """Writes each page's tags, given as {tag: (type, values)}. The directories start at `directories_at`, and
    the caller writes the pixels. With `wide`, offsets have 64 bits, as in NDPI."""
    data, links = bytearray(), []
    for tags in pages:
        entries, upper = b"", b""
        for tag, (kind, values, *count) in sorted(tags.items()):
            is_offset = not isinstance(values, bytes) and kind == 4 and len(values) == 1
            packed = (
                values
                if isinstance(values, bytes)
                else b""
                if is_offset
                else struct.pack(f"<{len(values)}{FORMATS[kind]}", *values)
            )
            value = values[0] if is_offset else int.from_bytes(packed, "little")
            if len(packed) > 4 or count:
                value = directories_at + len(data)
                data += packed + bytes(len(packed) % 2)
            entries += struct.pack(
                "<HHII", tag, kind, *(count or [len(values) // (1 + (kind == 5))]), value % 2**32
            )
            upper += struct.pack("<I", value >> 32)
        links.append((directories_at + len(data), len(data) + 2 + len(entries)))
        data += struct.pack("<H", len(tags)) + entries + bytes(8) + upper
    for (_, link), (following, _) in pairwise(links):
        struct.pack_into("<Q" if wide else "<I", data, link, following)
    with path.open("r+b" if path.exists() else "wb") as file:
        file.write(b"II*\0" + struct.pack("<Q", links[0][0]))
        file.seek(directories_at)
        file.write(data)
    return path


def put(path, offset, data):
    """Writes at any offset. The gap before it takes no space on disk."""
    with path.open("r+b" if path.exists() else "wb") as file:
        file.seek(offset)
        file.write(data)


def gray_tags(height, width, bits=16):
    return {
        256: (4, [width]),
        257: (4, [height]),
        258: (3, [bits]),
        259: (3, [1]),
        262: (3, [1]),
        278: (4, [height]),
    }


def write_lsm(path, pixels, scan_type=6, compressed=False, gap=0):
    """`pixels` have the axes position, t, z, c, y, x, with two channels. `gap` bytes lie before each page."""
    p, t, z, c, y, x = pixels.shape
    names = b"".join(struct.pack("<I", 5) + name + b"\0" for name in (b"Ch-1", b"Ch-2"))
    colors = (
        struct.pack("<6I16x", 48 + len(names), 2, 2, 40, 48, 0)
        + bytes([255, 0, 0, 0, 0, 255, 255, 0])
        + names
    )
    stamps = struct.pack(f"<ii{t}d", 8 + 8 * t, t, *(100 + 3.0 * np.arange(t)))
    stages = struct.pack(f"<I{3 * p}d", p, *np.ravel([(1e-3 * at, 2e-3, 0) for at in range(p)]))
    info = bytearray(512)
    rows = {"z": y, "y": 1} if scan_type == 4 else {"z": z, "y": y}
    struct.pack_into(
        "<Ii8i6dH",
        info,
        0,
        0x0400494C,
        512,
        x,
        rows["y"],
        rows["z"],
        c,
        t,
        2,
        2,
        2,
        2e-7,
        2e-7,
        1.5e-6,
        0,
        0,
        0,
        scan_type,
    )
    struct.pack_into("<ii", info, 264, p, 1)
    for field, offset, block in [(108, 1 << 16, colors), (132, 1 << 17, stamps), (376, 3 << 16, stages)]:
        struct.pack_into("<I", info, field, offset)
        put(path, offset, block)
    pages, offset = {}, 1 << 18
    # The pixels are in the order of their recording: time first.
    for time, position, plane in np.ndindex(t, p, z):
        offsets, offset = [], offset + gap
        for channel in pixels[position, time, plane]:
            stored = imagecodecs.lzw_encode(channel.tobytes()) if compressed else channel.tobytes()
            put(path, offset, stored)
            offsets.append(offset % 2**32)
            offset += len(stored)
        put(path, offset, bytes(4))
        main = gray_tags(y, x) | {
            258: (3, [16, 16], 2),
            259: (3, [5 if compressed else 1]),
            262: (3, [2]),
            273: (4, offsets),
        }
        main |= {277: (3, [c]), 279: (4, [2 * y * x] * c), 284: (3, [2])}
        thumbnail = gray_tags(2, 2, 8) | {254: (4, [1]), 273: (4, [offset % 2**32]), 279: (4, [4])}
        pages[position, time, plane], offset = [main, thumbnail], offset + 4
    listed = [page for key in sorted(pages) for page in pages[key]]
    listed[0][34412] = (1, bytes(info))
    return write_pages(path, listed)


def ndpi_jpeg(pixels, width):
    """Returns one JPEG that restarts every `width` columns, and the offset of each interval."""
    rows, columns = pixels.shape[:2]
    tiles = [pixels[y : y + 8, x : x + width] for y in range(0, rows, 8) for x in range(0, columns, width)]
    encoded = [
        imagecodecs.jpeg8_encode(np.ascontiguousarray(tile), level=95, subsampling="444", optimize=False)
        for tile in tiles
    ]
    scan, frame = encoded[0].index(b"\xff\xda"), encoded[0].index(b"\xff\xc0")
    header = bytearray(
        encoded[0][:scan] + b"\xff\xdd\0\4" + struct.pack(">H", width // 8) + encoded[0][scan : scan + 14]
    )
    struct.pack_into(">HH", header, frame + 5, rows, columns)
    parts = [tile[scan + 14 : -1] + bytes([0xD0 + at % 8]) for at, tile in enumerate(encoded)]
    starts = np.cumsum([len(header), *map(len, parts[:-1])])
    return bytes(header + b"".join(parts))[:-1] + b"\xd9", starts.tolist()


def write_ndpi(path, planes, offset=16):
    """`planes` are RGB pictures by their z in nanometres. Pixels are 0.5 um, and start at `offset`."""
    pages = []
    levels = [(pixels[::step, ::step], 20 / step, z) for z, pixels in planes.items() for step in (1, 2)]
    for pixels, magnification, z in [*levels, (levels[0][0][:16, :32], -1, 0)]:
        data, starts = ndpi_jpeg(pixels, 16)
        put(path, offset, data)
        tags = gray_tags(*pixels.shape[:2]) | {
            258: (3, [8] * 3),
            259: (3, [7]),
            262: (3, [6]),
            271: (2, b"Hamamatsu\0"),
        }
        tags |= {273: (4, [offset]), 277: (3, [3]), 279: (4, [len(data)]), 296: (3, [3]), 530: (3, [1, 1])}
        tags |= {key: (5, [int(abs(magnification) * 1000), 1]) for key in (282, 283)}
        pages.append(
            tags | {65420: (4, [1]), 65421: (11, [magnification]), 65424: (9, [z]), 65426: (4, starts)}
        )
        offset += len(data) + len(data) % 2
    return write_pages(path, pages, wide=True, directories_at=offset)


def write_stk(path, pixels, distance=(0, 1), wavelengths=None):
    """The planes are 50 ms apart, and the pixels 0.16 um."""
    count, at = len(pixels), 16 + pixels.nbytes
    put(path, 16, pixels.tobytes() + struct.pack("<3I4s", 16, 100, 3, b"um"))
    records = [value for plane in range(count) for value in (*distance, 2460000, 50 * plane, 2460000, 0)]
    tags = gray_tags(*pixels.shape[1:]) | {273: (4, [16]), 279: (4, [pixels[0].nbytes])}
    tags |= {33628: (4, [3, 1, 4, at, 5, at, 6, at + 8], 4), 33629: (5, records, count)}
    tags |= {33630: (5, [value for it in wavelengths or [0] * count for value in (it, 1)], count)}
    return write_pages(path, [tags], directories_at=at + 16)


def metaseries_description(**properties):
    properties = {"spatial-calibration-state": "on", "spatial-calibration-units": "um"} | {
        key.replace("_", "-").replace("light", "_IllumSetting_"): value for key, value in properties.items()
    }
    properties |= {"spatial-calibration-x": 0.34, "spatial-calibration-y": 0.34}
    listed = "".join(
        f'<prop id="{key}" type="string" value="{value}"/>\n' for key, value in properties.items()
    )
    return (
        '<MetaData>\n<prop id="Description" type="string" '
        f'value="R&D"/>\n<PlaneInfo>\n{listed}</PlaneInfo>\n</MetaData>'
    )
