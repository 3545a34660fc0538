"""Writes LIF files."""

import struct

import numpy as np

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
