"""Writers of small files in microscopes' formats. The tests check each with another program's reader."""

import struct
import zlib

import h5py
import imagecodecs
import numpy as np
import tifffile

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


def write_nd2(path, frames, loops=(), channels=None, compressed=False, padding=0, times=None):
    """`frames` have y, x and component. `loops` are (type, settings), outermost first, and `channels`
    maps names to their numbers of components."""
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


LIF_DIMENSIONS = {"x": 1, "y": 2, "z": 3, "t": 4, "w": 5, "r": 6, "m": 10}
LIF_STEPS = {"x": 5e-7, "y": 5e-7, "z": -2e-6, "t": 1.5, "w": 1e-8}


def lif_image(pixels, axes, tags=None, attachments=""):
    """Returns the XML and the pixels of an image. `w` is a wavelength, `r` a rotation and `m` a tile."""
    pixels = np.ascontiguousarray(pixels)
    strides, lengths = (
        dict(zip(axes, pixels.strides, strict=True)),
        dict(zip(axes, pixels.shape, strict=True)),
    )
    channels = "".join(
        f'<ChannelDescription DataType="{int(pixels.dtype.kind == "f")}" '
        f'ChannelTag="{tags[at] if tags else 0}" '
        f'Resolution="{8 * pixels.itemsize}" Min="0" Max="1" LUTName="{["Cyan", "Gray", "Red"][at]}" '
        f'BytesInc="{at * strides.get("c", 0)}" BitInc="0" '
        'NameOfMeasuredQuantity="" Unit="" IsLUTInverted="0"/>'
        for at in range(lengths.get("c", 1))
    )
    dimensions = "".join(
        f'<DimensionDescription DimID="{LIF_DIMENSIONS[axis]}" NumberOfElements="{length}" '
        f'Origin="{5e-7 * (axis == "w")}" Length="{LIF_STEPS.get(axis, 0) * (length - 1)}" '
        f'Unit="{"s" if axis == "t" else "m"}" BytesInc="{strides[axis]}" BitInc="0"/>'
        for axis, length in lengths.items()
        if axis != "c"
    )
    description = f"<Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions>"
    return f"<Image><ImageDescription>{description}</ImageDescription>{attachments}</Image>", pixels.tobytes()


def lif_tiles(positions, **flags):
    """`positions` are y and x in pixels."""
    tiles = "".join(
        f'<Tile FieldX="0" FieldY="0" PosX="{x * 5e-7}" PosY="{y * 5e-7}"/>' for y, x in positions
    )
    flags = " ".join(f'{key}="{value}"' for key, value in flags.items())
    return f'<Attachment Name="TileScanInfo" {flags}>{tiles}</Attachment>'


def write_lif(path, **images):
    elements = "".join(
        f'<Element Name="{name}"><Data>{xml}</Data>'
        f'<Memory Size="{len(data)}" MemoryBlockID="MemBlock_{at}"/></Element>'
        for at, (name, (xml, data)) in enumerate(images.items())
    )
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    parts = [struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)), xml.encode("utf-16-le")]
    for at, (_, data) in enumerate(images.values()):
        name = f"MemBlock_{at}"
        parts += [
            struct.pack("<IIBQBI", 0x70, 2 * len(name) + 14, 0x2A, len(data), 0x2A, len(name)),
            name.encode("utf-16-le"),
            data,
        ]
    path.write_bytes(b"".join(parts))
    return path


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


def write_imaris(path, pixels, chunks=(2, 8, 8), **options):
    """`pixels` are tczyx, with voxels of 2 x 0.5 x 0.5 um from (0, 20, 10) on, and a time step of 30 s."""

    def describe(group, **attributes):
        for key, value in attributes.items():
            group.attrs[key] = np.frombuffer(str(value).encode(), "S1")

    t, c, z, y, x = pixels.shape
    with h5py.File(path, "w") as file:
        describe(file, ImarisDataSet="ImarisDataSet")
        for level, time, channel in np.ndindex(2, t, c):
            volume = pixels[time, channel, :, :: level + 1, :: level + 1]
            group = file.create_group(f"DataSet/ResolutionLevel {level}/TimePoint {time}/Channel {channel}")
            describe(
                group,
                **{f"ImageSize{axis}": length for axis, length in zip("ZYX", volume.shape, strict=True)},
            )
            padding = [(0, -length % chunk) for length, chunk in zip(volume.shape, chunks, strict=True)]
            group.create_dataset("Data", data=np.pad(volume, padding), chunks=chunks, **options)
        info = file.create_group("DataSetInfo")
        extents = {
            "ExtMin0": 10,
            "ExtMin1": 20,
            "ExtMin2": 0,
            "ExtMax0": 10 + x / 2,
            "ExtMax1": 20 + y / 2,
            "ExtMax2": 2 * z,
        }
        describe(info.create_group("Image"), X=x, Y=y, Z=z, Unit="um", **extents)
        times = {f"TimePoint{at + 1}": f"2025-03-01 10:{at // 2:02}:{at % 2 * 30:02}.000" for at in range(t)}
        describe(info.create_group("TimeInfo"), **times)
        for at in range(c):
            describe(
                info.create_group(f"Channel {at}"),
                Name=f"dye {at}",
                Color=f"1.000 {at}.000 0.000",
                ColorRange="10.0 200.0",
            )
    return path


def write_bdv_xml(path, setups, times, loader, missing=()):
    """`setups` are (attributes, shift along x in voxels). The voxels are 2 x 0.5 x 0.5 um."""
    listed = "".join(
        f"<ViewSetup><id>{at}</id><voxelSize><unit>micron</unit>"
        "<size>0.5 0.5 2</size></voxelSize><attributes>"
        + "".join(f"<{key}>{value}</{key}>" for key, value in attributes.items())
        + "</attributes></ViewSetup>"
        for at, (attributes, _) in enumerate(setups)
    )
    names = "".join(
        f"<Channel><id>{at}</id><name>{name}</name></Channel>" for at, name in enumerate([488, 561])
    )
    transform = (
        '<ViewTransform type="affine"><affine>1 0 0 {} 0 1 0 0 0 0 {} 0</affine></ViewTransform>'.format
    )
    registrations = "".join(
        f'<ViewRegistration timepoint="{time}" setup="{at}">'
        f"{transform(shift, 1)}{transform(0, 4)}</ViewRegistration>"
        for time in times
        for at, (_, shift) in enumerate(setups)
    )
    absent = "".join(f'<MissingView timepoint="{time}" setup="{setup}"/>' for time, setup in missing)
    kind = {".h5": "hdf5", ".n5": "n5"}[loader.suffix]
    path.write_text(
        '<?xml version="1.0"?><SpimData version="0.2">'
        '<BasePath type="relative">.</BasePath><SequenceDescription>'
        f'<ImageLoader format="bdv.{kind}"><{kind} type="relative">{loader.name}</{kind}></ImageLoader>'
        f'<ViewSetups>{listed}<Attributes name="channel">'
        f'{names}</Attributes></ViewSetups><Timepoints type="pattern">'
        f"<integerpattern>{','.join(map(str, times))}</integerpattern>"
        f"</Timepoints><MissingViews>{absent}</MissingViews>"
        f"</SequenceDescription><ViewRegistrations>{registrations}</ViewRegistrations></SpimData>"
    )
    return path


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
