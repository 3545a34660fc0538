"""Writes CZI files."""

import struct

import imagecodecs
import numpy as np

CZI_TYPES = {
    ("uint8", 1): 0,
    ("uint16", 1): 1,
    ("float32", 1): 2,
    ("uint8", 3): 3,
    ("uint16", 3): 4,
    ("uint8", 4): 9,
}


def czi_segment(name, payload):
    size = -len(payload) // 32 * -32
    return struct.pack("<16sqq", name, size, len(payload)) + payload.ljust(size, b"\0")


def czi_encoded(pixels, compression):
    """Returns the code and the bytes. Colour `pixels` have red first."""
    stored = np.ascontiguousarray(
        pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]] if pixels.ndim == 3 else pixels
    )
    if compression == "hilo":
        return 6, b"\3\1\1" + imagecodecs.zstd_encode(
            stored.view("uint8").reshape(-1, 2).T.tobytes(), level=1
        )
    if compression == "jpegxr":
        # The stream is the same for both orders of colours. The header names Zeiss's, with blue first.
        stream = imagecodecs.jpegxr_encode(np.ascontiguousarray(pixels), level=1.0)
        return 4, stream.replace(bytes.fromhex("3d77768dc90d"), bytes.fromhex("3d77768dc90c"))
    encoders = {
        None: (0, stored.tobytes),
        "lzw": (2, lambda: imagecodecs.lzw_encode(stored.tobytes())),
        "zstd": (5, lambda: imagecodecs.zstd_encode(stored.tobytes(), level=1)),
    }
    return encoders[compression][0], encoders[compression][1]()


def write_czi(path, tiles, metadata="", compression=None, times=()):
    """Each tile is pixels and their place, such as {"X": 10, "C": 1}. The place may also have `zoom`, `tags`,
    `part`, and `deep` for the letter along which the first axis of the pixels runs."""
    entries, position = [], 544
    with path.open("wb") as file:

        def append(name, payload):
            nonlocal position
            file.seek(start := position)
            position += file.write(czi_segment(name, payload))
            return start

        for pixels, place in tiles:
            deep, zoom = place.get("deep"), place.get("zoom", 1)
            plane = pixels[0] if deep else pixels
            sizes = {"X": plane.shape[1], "Y": plane.shape[0], **({deep: len(pixels)} if deep else {})}
            letters = [*sizes, *(key for key in ["C", *place] if len(key) == 1 and key not in sizes)]
            code, data = (0, pixels.tobytes()) if deep else czi_encoded(pixels, compression)
            kind, letters = (
                CZI_TYPES[plane.dtype.name, plane.size // sizes["X"] // sizes["Y"]],
                dict.fromkeys(letters),
            )
            entry = struct.pack("<2siqii6xi", b"DV", kind, position, place.get("part", 0), code, len(letters))
            for letter in letters:
                stored = sizes.get(letter, 1)
                covered = round(stored / zoom) if letter in "XY" else stored
                entry += struct.pack("<4siifi", letter.encode(), place.get(letter, 0), covered, 0, stored)
            tags = f"<METADATA><Tags>{place['tags']}</Tags></METADATA>".encode() if "tags" in place else b""
            append(
                b"ZISRAWSUBBLOCK",
                (struct.pack("<iiq", len(tags), 0, len(data)) + entry).ljust(256, b"\0") + tags + data,
            )
            entries.append(entry)
        xml = f"<ImageDocument><Metadata>{metadata}</Metadata></ImageDocument>".encode()
        xml_at = append(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml)
        stamps = struct.pack(f"<ii{len(times)}d", 8 + 8 * len(times), len(times), *times)
        entry = struct.pack("<2s10xqi16x8s80s", b"A1", position, 0, b"CZTIMS", b"TimeStamps")
        append(b"ZISRAWATTACH", struct.pack("<i12x", len(stamps)) + entry + bytes(112) + stamps)
        attachments_at = append(b"ZISRAWATTDIR", struct.pack("<i252x", 1) + entry)
        directory_at = append(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
        header = struct.pack("<ii40xiqqiq", 1, 0, 0, directory_at, xml_at, 0, attachments_at)
        file.seek(0)
        file.write(czi_segment(b"ZISRAWFILE", header.ljust(512, b"\0")))
    return path


def czi_scaling(**micrometers):
    items = (
        f'<Distance Id="{key.upper()}"><Value>{size}e-6</Value></Distance>'
        for key, size in micrometers.items()
    )
    return f"<Scaling><Items>{''.join(items)}</Items></Scaling>"
