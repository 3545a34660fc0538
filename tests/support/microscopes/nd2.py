"""Writes ND2 files."""

import struct
import zlib

import numpy as np


def nd2_item(name, value):
    """Encodes one value of Nikon's binary metadata. A list is a level whose items have no names."""

    def head(kind):
        return bytes([kind, len(name) + 1]) + f"{name}\0".encode("utf-16-le")

    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else [("", item) for item in value]
        body = b"".join(nd2_item(*pair) for pair in pairs)
        return (
            head(11)
            + struct.pack("<IQ", len(value), len(head(11)) + 12 + len(body))
            + body
            + bytes(8 * len(value))
        )
    if isinstance(value, str):
        return head(8) + f"{value}\0".encode("utf-16-le")
    kind, layout = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
    return head(kind) + struct.pack(layout, value)


def write_nd2(path, frames, loops=(), channels=None, compressed=False, padding=0, times=None, camera=None):
    """`frames` have y, x and component. `loops` are (type, settings), outermost first, and `channels`
    maps names to their numbers of components. `camera` has the four entries of the camera's rotation."""
    listed = b""
    with path.open("wb") as file:

        def append(name, data):
            nonlocal listed
            listed += name + struct.pack("<QQ", file.tell(), len(data))
            # A frame starts at a multiple of 4096 bytes, and the nd2 package counts on it.
            name = name.ljust(4072, b"\0") if name.startswith(b"ImageDataSeq") else name
            file.write(struct.pack("<IIQ", 0x0ABECEDA, len(name), len(data)) + name + data)

        append(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"))
        listed = b""
        for count, frame in enumerate(frames, 1):
            rows = np.pad(
                np.ascontiguousarray(frame).view("uint8").reshape(len(frame), -1), [(0, 0), (0, padding)]
            )
            append(
                b"ImageDataSeq|%d!" % (count - 1),
                bytes(8) + (zlib.compress(rows, 1) if compressed else rows.tobytes()),
            )
        (height, width, components), bits = frame.shape, 8 * frame.itemsize
        channels = channels or {f"light {number}": 1 for number in range(components)}
        attributes = {
            "uiWidth": width,
            "uiWidthBytes": rows.shape[1],
            "uiHeight": height,
            "uiComp": components,
        }
        attributes |= {"uiBpcInMemory": bits, "uiBpcSignificant": bits, "uiSequenceCount": count}
        attributes |= {"eCompression": 0 if compressed else 2, "uiVirtualComponents": len(channels)}
        attributes |= {"uiTileWidth": width, "uiTileHeight": height, "dCompressionParam": 0.0}
        append(b"ImageAttributesLV!", nd2_item("SLxImageAttributes", attributes))
        level = None
        for kind, settings in reversed(loops):
            inner = {"ppNextLevelEx": {"i0000000000": level}, "uiNextLevelCount": 1} if level else {}
            level = {"eType": kind, "uLoopPars": settings, **inner}
        if level:
            append(b"ImageMetadataLV!", nd2_item("SLxExperiment", level))
        planes = {
            f"a{number}": {"sDescription": name, "uiCompCount": count, "uiColor": 0xFF << 8 * (number % 3)}
            for number, (name, count) in enumerate(channels.items())
        }
        picture = {
            "dCalibration": 0.25,
            "bCalibrated": True,
            "sPicturePlanes": {"uiCount": len(planes), "sPlaneNew": planes},
        }
        picture |= {
            f"dStgLgCT{at}": float(it) for at, it in zip((11, 12, 21, 22), camera or (), strict=False)
        }
        append(b"ImageMetadataSeqLV|0!", nd2_item("SLxPictureMetadata", picture))
        if times is not None:
            append(b"CustomData|AcqTimesCache!", np.array(times, "<f8").tobytes())
        end = b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", file.tell())
        append(b"ND2 FILEMAP SIGNATURE NAME 0001!", listed + end)
    return path


def nd2_times(count, period=100.0):
    return 1, {"uiCount": count, "dPeriod": period, "dStart": 0.0, "dDuration": 0.0}


def nd2_depths(count, step=2.0):
    return 4, {
        "uiCount": count,
        "dZStep": step,
        "dZLow": 0.0,
        "dZHigh": step * (count - 1),
        "dZHome": 0.0,
        "iType": 2,
    }


def nd2_positions(**named):
    points = [
        {"dPosX": x, "dPosY": y, "dPosZ": 0.0, "dPFSOffset": 0.0, "dPosName": name}
        for name, (x, y) in named.items()
    ]
    return 2, {
        "uiCount": len(points),
        "bUseZ": False,
        "Points": {f"i{at:010}": it for at, it in enumerate(points)},
    }
