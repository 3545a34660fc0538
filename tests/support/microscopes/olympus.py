"""Writes VSI, OIF and OIR files."""

import struct

import imagecodecs
import numpy as np
import tifffile


def vsi_volume(*records):
    """Each record is a tag, an index or None, and text, an int, a list of numbers, or a tuple of records."""
    body = b""
    for at, (tag, index, value) in enumerate(records):
        if isinstance(value, tuple):
            kind, data = 0x90000001, vsi_volume(*value)
        elif isinstance(value, str):
            kind, data = 0xD, f"{value}\0".encode("utf-16-le")
        elif isinstance(value, int):
            kind, data = 5, struct.pack("<i", value)
        else:
            kind, data = (
                (0x104, np.array(value, "<f8").tobytes())
                if isinstance(value[0], float)
                else (0x103, np.array(value, "<i4").tobytes())
            )
        data = (b"" if index is None else struct.pack("<I", index)) + data
        following = 0 if at == len(records) - 1 else 24 + len(body) + 16 + len(data)
        body += (
            struct.pack(
                "<4I", kind | (index is not None) << 27, tag, following, len(data) - 4 * (index is not None)
            )
            + data
        )
    return struct.pack("<H2sIQII", 24, b"IS", 0, 24, len(records), 0) + body


def write_vsi(path, tile=16, **stacks):
    """Each stack is czyx of uint16, or yxc of RGB, in raw tiles. The pixels are 0.25 um."""
    records = []
    for number, (name, pixels) in enumerate(stacks.items(), 1):
        is_rgb = pixels.ndim == 3
        planes = pixels[None, None] if is_rgb else pixels[..., None]
        channels, depth, height, width, samples = planes.shape
        kinds = (
            []
            if is_rgb
            else [
                [(2023, None, 1)],
                *([(2023, None, 4), (2021, None, f"dye {at}")] for at in range(channels)),
            ]
        )
        entries = [
            [(2008, at, tuple(kind)) for at, kind in enumerate(own)] for own in (kinds[:1], kinds[1:]) if own
        ]
        settings = (
            (2030, None, name),
            (2019, None, [0.25, 0.25]),
            (2020, None, "10^-6m^1"),
            (2018, None, [300.0, 400.0]),
            (2074, None, 0),
        )
        is_external = (2002, 0, ((2018, None, ((20005, None, 1), (2053, None, [0, 0, width, height]))),))
        records.append(
            (
                2001,
                number,
                (
                    is_external,
                    (2005, None, settings),
                    *((2007, at, tuple(it)) for at, it in enumerate(entries)),
                ),
            )
        )
        data, table = bytearray(320), b""
        for c, z, row, column in np.ndindex(channels, depth, -(-height // tile), -(-width // tile)):
            part = planes[c, z, row * tile : (row + 1) * tile, column * tile : (column + 1) * tile]
            part = np.pad(part, [(0, tile - part.shape[0]), (0, tile - part.shape[1]), (0, 0)])
            stored = (
                imagecodecs.jpeg2k_encode(part, codecformat="j2k", reversible=True)
                if is_rgb
                else part.tobytes()
            )
            place = [column, row, *([] if is_rgb else [z, c]), 0]
            table += struct.pack(f"<{len(place) + 1}IQII", len(place), *place, len(data), len(stored), 0)
            data += stored
        sizes, count = (
            [width, height, *([] if is_rgb else [depth, channels])],
            len(table) // (20 + 4 * len(place)),
        )
        struct.pack_into("<4sIIIQI4xQI", data, 0, b"SIS", 64, 2, len(place), 64, 228, len(data), count)
        struct.pack_into(
            "<4s9I",
            data,
            64,
            b"ETS",
            0x30005,
            2 * planes.itemsize,
            samples,
            4 if is_rgb else 1,
            3 * is_rgb,
            100,
            tile,
            tile,
            1,
        )
        struct.pack_into(f"<{len(sizes) + 1}I", data, 64 + 184, len(sizes), *sizes)
        (folder := path.with_name(f"_{path.stem}_") / f"stack{number}").mkdir(parents=True)
        (folder / "frame_t.ets").write_bytes(data + table)
    tree = vsi_volume((2000, None, tuple(records)))
    preview = {256: 4, 257: 2, 258: 8, 259: 1, 262: 1, 273: 8 + len(tree), 278: 2, 279: 8}
    directory = struct.pack("<H", len(preview)) + b"".join(
        struct.pack("<HHII", tag, 4, 1, it) for tag, it in preview.items()
    )
    path.write_bytes(
        b"II*\0" + struct.pack("<I", 16 + len(tree)) + tree + bytes(range(8)) + directory + bytes(4)
    )
    return path


def write_oif(path, pixels):
    """`pixels` are czyx, with voxels of 2 x 0.5 x 0.5 um."""
    (folder := path.with_name(f"{path.name}.files")).mkdir()
    channels, depth, height, width = pixels.shape
    sections = {
        "ProfileSaveInfo": {"Name": path.name, "Version": "1.2.6.0"},
        "Axis Parameter Common": {"AxisOrder": "XYCZ"},
    }
    axes = [
        ("X", width, 0.5, "um"),
        ("Y", height, 0.5, "um"),
        ("C", channels, 1, "Ch"),
        ("Z", depth, 2000, "nm"),
    ]
    for at, (code, size, step, unit) in enumerate(axes):
        extent = {
            "StartPosition": 0,
            "EndPosition": step * (size - 1),
            "Interval": step,
            "PixUnit": unit,
            "UnitName": unit,
        }
        sections[f"Axis {at} Parameters Common"] = {
            "AxisCode": code,
            "AxisName": code,
            "MaxSize": size,
            **extent,
        }
    sizes = {"WidthConvertValue": 0.5, "HeightConvertValue": 0.5, "WidthUnit": "um", "HeightUnit": "um"}
    sections["Reference Image Parameter"] = {
        "ImageWidth": width,
        "ImageHeight": height,
        "ValidBitCounts": 12,
        **sizes,
    }
    sections |= {
        f"Channel {at + 1} Parameters": {"DyeName": f"dye {at}", "EmissionWavelength": 520}
        for at in range(channels)
    }
    for c, z in np.ndindex(channels, depth):
        tifffile.imwrite(folder / f"s_C{c + 1:03}Z{z + 1:03}.tif", pixels[c, z], metadata=None)
    lines = []
    for name, settings in sections.items():
        lines += [
            f"[{name}]",
            *(f'{key}="{it}"' if isinstance(it, str) else f"{key}={it}" for key, it in settings.items()),
        ]
    path.write_bytes("\r\n".join([*lines, ""]).encode("utf-16"))
    return path


def write_oir(path, pixels):
    """`pixels` are czyx of uint16, with voxels of 2 x 0.5 x 0.5 um."""
    channels, depth, height, width = pixels.shape
    data, offsets = bytearray(96), []

    def append(kind, payload):
        offsets.append(len(data))
        data.extend(struct.pack("<II", len(payload), kind) + payload)

    def document(root, body):
        prefix = root.split(":")[0]
        text = (
            f'<?xml version="1.0" encoding="ASCII"?>\r\n<{root} xmlns:{prefix}="urn:{prefix}">{body}</{root}>'
        ).encode()
        return bytes(36) + struct.pack("<I", len(text)) + text

    ids = [f"00000000-0000-0000-0000-{at:012}" for at in range(channels)]
    for z in range(depth):
        geometry = (
            f"<width>{width}</width><height>{height}</height><depth>2</depth>"
            "<bitCounts>12</bitCounts><colorType>GlayScale</colorType>"
        )
        position = f"<axisValue><axisType>ZSTACK</axisType><position>{2 * z}</position></axisValue>"
        frame = (
            f"<general><name>z{z + 1:03}_0_1</name></general>"
            f"<imageDefinition>{geometry}</imageDefinition>{position}"
        )
        append(1, document("lsmframe:frameProperties", frame))
        for c in range(channels):
            name = f"z{z + 1:03}_0_1_{ids[c]}_0".encode()
            append(3, struct.pack("<III", 0, pixels[c, z].nbytes, len(name)) + name)
            append(4, pixels[c, z].tobytes())
    size = "<length><x>0.5</x><y>0.5</y></length><pixelUnit><x>MICRO_METER</x></pixelUnit>"
    listed = "".join(
        f'<channel id="{it}" order="{at + 1}"><name>dye {at}</name>{size}</channel>'
        for at, it in enumerate(ids)
    )
    axis = (
        '<axis enable="true"><axis>ZSTACK</axis><startPosition>0</startPosition><endPosition>'
        f"{2 * depth - 2}</endPosition><step>2</step><maxSize>{depth}</maxSize></axis>"
    )
    append(0, document("lsmimage:imageProperties", f"<imageInfo>{listed}{axis}</imageInfo>"))
    index = struct.pack(f"<I{len(offsets)}Q", 0xFFFFFFFF, *offsets)
    struct.pack_into(
        "<16s4IQQI",
        data,
        0,
        b"OLYMPUSRAWFORMAT",
        12,
        0,
        1,
        2,
        len(data) + len(index),
        len(data),
        len(offsets),
    )
    struct.pack_into("<q8s", data, 64, -1, b"FLUOVIEW")
    path.write_bytes(data + index)
    return path
