"""TIFFs that are compressed with LZMA, WebP or a JPEG other than the plain one."""

import imagecodecs
import numpy as np
import pytest
import tifffile

import zarramid as zm
from dialects import GRAY, RGB
from helpers import assert_same_bits, noise

COLORS = noise((48, 64, 3), "uint8")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("layout", [{"tile": (32, 32)}, {"rowsperstrip": 20}])
@pytest.mark.parametrize(
    ("compression", "arguments", "dtype", "samples"),
    [
        ("lzma", None, "uint16", 1),
        ("webp", {"lossless": True}, "uint8", 3),
        ("webp", {"lossless": True}, "uint8", 4),
        ("jpeg2000", {"reversible": True}, "uint16", 1),
        ("jpeg2000", {"reversible": True}, "int16", 1),
        (33005, {"reversible": True}, "uint8", 3),
        ("jpegxl", {"lossless": True}, "uint16", 3),
        ("jpegxl", {"lossless": True}, "float32", 1),
        ("jpegxr", {"level": 1.0}, "uint16", 1),
        ("jpegxr", {"level": 1.0}, "uint8", 3),
        ("jpeg", {"lossless": True, "bitspersample": 16}, "uint16", 1),
    ],
)
def test_each_further_codec_gives_the_stored_pixels(compression, arguments, dtype, samples, layout, path):
    pixels = noise((48, 70, samples), dtype)
    pixels[..., 3:] = 100 if "tile" in layout else 255 if samples == 4 else 0
    options = {
        "compression": compression,
        "compressionargs": arguments,
        **layout,
        **(RGB if samples > 1 else GRAY),
    }
    tifffile.imwrite(
        path, pixels.squeeze(), **options, **({"bitspersample": 16} if compression == "jpeg" else {})
    )
    assert_same_bits(tifffile.imread(path), pixels.squeeze())
    assert_same_bits(zm.open_image(path)[...], pixels.transpose(2, 0, 1).squeeze())


def test_aperios_ycbcr_jpeg_2000_becomes_rgb(path):
    matrix = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
    ycbcr = (COLORS @ matrix.T + [0.5, 128.5, 128.5]).clip(0, 255).astype("uint8")
    tiles = iter([imagecodecs.jpeg2k_encode(ycbcr, codecformat="j2k", reversible=True, mct=False)])
    tifffile.imwrite(path, tiles, shape=COLORS.shape, dtype="uint8", tile=(48, 64), compression=33003, **RGB)
    assert np.abs(zm.open_image(path)[...].transpose(1, 2, 0) - COLORS.astype(int)).max() <= 2


@pytest.mark.parametrize(("dtype", "bits"), [("uint16", 12), ("uint16", 15), ("uint8", 6)])
def test_jpeg_xl_with_fewer_bits_keeps_its_values(dtype, bits, path):
    pixels = np.arange(1 << bits, dtype=dtype).reshape(8, -1)
    options = {"bitspersample": bits, "lossless": True}
    tifffile.imwrite(path, pixels, compression="jpegxl", compressionargs=options)
    assert_same_bits(zm.open_image(path)[...], pixels)
