"""MRC files and CCP4 maps, compared with mrcfile."""

import gzip
import itertools
import struct

import mrcfile
import numpy as np
import pytest

import zarramid as zm
from helpers import assert_same_bits, cli, message_of, noise, stored_levels

VOLUME = noise((4, 6, 7), "int16")
BYTES = np.arange(256, dtype="uint8").view("int8").reshape(16, 16)
# Byte offsets of fields that mrcfile has no name for.
IMOD_STAMP = 152


def save(path, pixels=VOLUME, voxel_size=0, extended=None, **fields):
    with mrcfile.new(path, pixels, overwrite=True) as file:
        file.voxel_size = voxel_size
        if extended is not None:
            file.set_extended_header(extended)
        for name, value in fields.items():
            file.header[name] = value
    return path


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)
    return path


def as_imod(path, flags):
    return patch(path, IMOD_STAMP, b"IMOD" + struct.pack("<i", flags))


def refusal(path):
    return message_of(zm.FormatError, zm.open_image, path)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["i1", "i2", "f4", "u2", "f2"])
def test_each_mode_is_read_in_either_byte_order_after_an_extended_header(dtype, order, tmp_path, out):
    pixels = (VOLUME % 200 - 100).astype(order + dtype)
    path = save(tmp_path / "a.mrc", pixels, (1.5, 2.5, 11.4), extended=np.ones(13, "uint8"))
    image = zm.write_image(path, out)
    assert (image.axes, image.scale, image.units) == ("zyx", (11.4, 2.5, 1.5), ("angstrom",) * 3)
    assert_same_bits(stored_levels(out)[0][...], mrcfile.read(path))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("name", ["a.mrc", "a.MAP", "a.rec", "a.ccp4"])
def test_an_old_file_is_known_by_its_extension(name, order, tmp_path):
    pixels = VOLUME.astype(order + "i2")
    old = {"map": b"", "machst": 0, "nversion": 0, "mapc": 0, "mapr": 0, "maps": 0, "origin": (1, 2, 3)}
    path = save(tmp_path / name, pixels, 2, **old)
    assert_same_bits(zm.open_image(path)[...], pixels)
    assert zm.open_image(path).translation == (0, 0, 0)
    assert "this kind of file is not read" in refusal(path.rename(tmp_path / "a.bin"))


def test_a_stamped_file_may_have_any_name_and_a_wrong_machine_stamp(tmp_path):
    assert_same_bits(zm.open_image(save(tmp_path / "a.bin", machst=(17, 17, 0, 0)))[...], VOLUME)


@pytest.mark.parametrize(
    ("flags", "fields", "dtype"),
    [
        (0, {}, "uint8"),
        (1, {"dmin": 0, "dmax": 255}, "int8"),
        (None, {"dmin": 0, "dmax": 255}, "uint8"),
        (None, {"nversion": 0}, "int8"),
        (None, {"dmin": 0, "dmax": -1}, "int8"),
    ],
)
def test_the_sign_of_bytes_follows_the_header(flags, fields, dtype, tmp_path):
    path = save(tmp_path / "a.mrc", BYTES, **fields)
    assert_same_bits(zm.open_image(path if flags is None else as_imod(path, flags))[...], BYTES.view(dtype))


@pytest.mark.parametrize(
    ("name", "fields", "axes"),
    [
        ("a.mrc", {"ispg": 0, "mz": 1}, "tyx"),
        ("a.mrc", {"ispg": 0}, "zyx"),
        ("a.st", {"ispg": 0}, "tyx"),
        ("a.mrcs", {}, "tyx"),
    ],
)
def test_the_axis_of_an_image_stack_is_a_guess(name, fields, axes, tmp_path, out):
    path = save(tmp_path / name, voxel_size=2, **fields)
    with pytest.warns(match=f"taken as {axes}"):
        image = zm.write_image(path, out)
    assert (image.axes, image.scale) == (axes, (1 if axes == "tyx" else 2, 2, 2))
    assert_same_bits(image[...], VOLUME)
    assert zm.write_image(path, tmp_path / "given", axes="zyx").axes == "zyx"


def test_a_stack_of_volumes(tmp_path, out):
    pixels = noise((3, 4, 6, 7))
    with pytest.warns(match="taken as tzyx"):
        image = zm.write_image(save(tmp_path / "a.mrc", pixels, (1, 2, 3)), out)
    assert image.scale == (1, 3, 2, 1)
    assert_same_bits(image[...], pixels)
    assert zm.open_image(save(tmp_path / "one.mrc", pixels[:1])).axes == "zyx"


@pytest.mark.parametrize("order", list(itertools.permutations("xyz")), ids="".join)
def test_axes_are_put_in_the_order_zyx(order, tmp_path, out):
    stored = np.ascontiguousarray(np.einsum("zyx->" + "".join(order[::-1]), VOLUME))
    fields = {"mx": 10, "my": 20, "mz": 30, "cella": (10, 40, 90)}
    for axis, direction, start in zip(
        order, ("mapc", "mapr", "maps"), ("nxstart", "nystart", "nzstart"), strict=True
    ):
        fields |= {direction: "xyz".index(axis) + 1, start: {"x": -5, "y": 6, "z": 7}[axis]}
    image = zm.write_image(save(tmp_path / "a.map", stored, **fields), out)
    assert (image.axes, image.scale, image.translation) == ("zyx", (3, 2, 1), (21, 12, -5))
    assert_same_bits(image[...], VOLUME)


def test_the_origin_comes_before_the_start_and_has_another_sign_in_old_imod_files(tmp_path):
    path = save(tmp_path / "a.mrc", voxel_size=2, origin=(1.1, -2, 0), nzstart=9, nversion=0)
    assert zm.open_image(path).translation == (0, -2, 1.1)
    assert zm.open_image(as_imod(path, 4)).translation == (0, -2, 1.1)
    assert zm.open_image(as_imod(path, 0)).translation == (0, 2, -1.1)


@pytest.mark.parametrize("fields", [{"mz": 0}, *({"cella": (14, 12, z)} for z in (0, -1, np.nan, np.inf))])
def test_an_unknown_voxel_size_has_no_unit(fields, tmp_path):
    image = zm.open_image(save(tmp_path / "a.mrc", voxel_size=2, **fields))
    assert (image.scale, image.units) == ((1, 2, 2), (None, "angstrom", "angstrom"))


def test_labels_are_kept(tmp_path, out):
    labels = [b"first   ", b"second\0litter", b"\xc5", *[b""] * 7]
    path = save(tmp_path / "a.mrc", label=labels, nlabl=1000)
    assert zm.write_image(path, out).attrs["mrc"] == {"labels": ["first", "second", "\ufffd"]}


def test_what_may_be_misread_gets_a_warning(tmp_path):
    cases = {
        "taken as int8": save(tmp_path / "a.mrc", BYTES, nversion=0, dmin=0, dmax=0),
        "skewed grid": save(tmp_path / "b.mrc", cellb=(90, 90, 120)),
        "84 more bytes": save(tmp_path / "c.mrc", nz=3),
    }
    for words, path in cases.items():
        with pytest.warns(match=words):
            zm.write_image(path, path.with_suffix(".zarr"))


def test_a_folder_of_planes_is_a_stack(tmp_path, out):
    (tmp_path / "planes").mkdir()
    for z, plane in enumerate(VOLUME):
        path = save(tmp_path / "planes" / f"slice_z{z}.mrc", plane, (2, 2, 50))
    assert zm.open_image(path).axes == "yx"
    cli("convert", path.parent, out)
    image = zm.open_image(out)
    assert (image.axes, image.scale, image.units) == ("zyx", (50, 2, 2), ("angstrom",) * 3)
    assert_same_bits(image[...], VOLUME)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"mode": 3}, "complex pixels"),
        ({"mode": 4}, "complex pixels"),
        ({"mode": 16}, "RGB pixels"),
        ({"mode": 101}, "4-bit pixels"),
        ({"mode": 0, "label": b"4 bits packed"}, "4-bit pixels"),
        ({"mode": 55}, "unknown mode 55"),
        ({"nx": 0}, "the size [0, 6, 4]"),
        ({"nz": -1}, "the size [7, 6, -1]"),
        ({"nz": 5}, "its pixels need"),
        (dict.fromkeys(("nx", "ny", "nz"), 2**31 - 1), "its pixels need"),
        ({"nsymbt": -4}, "the length -4"),
        ({"nsymbt": 2**31 - 1}, "its pixels need"),
        ({"mapr": 1}, "axis order [1, 1, 3]"),
        ({"ispg": 401, "mz": 3}, "whole volumes of 3"),
        ({"ispg": 401, "mz": 0}, "whole volumes of 0"),
    ],
)
def test_unsupported_and_absurd_headers_are_refused(fields, words, tmp_path):
    assert words in refusal(save(tmp_path / "a.mrc", **fields))


def test_files_that_only_look_like_mrc_are_refused(tmp_path):
    assert "4-bit pixels" in refusal(as_imod(save(tmp_path / "a.mrc", BYTES), 16))
    whole = save(tmp_path / "a.mrc").read_bytes()
    for name, content, words in [
        ("a.map.gz", gzip.compress(whole), "Decompress it"),
        ("a.map", b"some text\n" * 200, "isn't an MRC file"),
        ("a.mrc", whole[:500], "header needs 1024"),
        ("a.mrc", b"", "empty"),
    ]:
        (tmp_path / name).write_bytes(content)
        assert words in refusal(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
def test_any_value_in_any_word_is_read_or_refused(tmp_path):
    whole = save(tmp_path / "a.mrc", voxel_size=2).read_bytes()
    for offset, value in itertools.product(range(0, 224, 4), (0, 1, -1, 401, 2**31 - 1, -(2**31))):
        (tmp_path / "a.mrc").write_bytes(whole[:offset] + struct.pack("<i", value) + whole[offset + 4 :])
        try:
            image = zm.open_image(tmp_path / "a.mrc")
        except zm.FormatError:
            continue
        assert image[...].size and min(image.scale) > 0 and np.isfinite(image.translation).all()


def test_the_commands_read_it(tmp_path):
    path = save(tmp_path / "a.mrc", voxel_size=2)
    assert "MRC" in cli("formats").stdout
    assert "MRC" in cli("info", path).stdout
    cli("thumbnail", path, tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("ignore:.*skewed grid")
@pytest.mark.parametrize(
    ("name", "order", "starts"),
    [
        ("EMD-3001.map", (2, 0, 1), (0, -12, -21)),
        ("EMD-3197.map", (0, 1, 2), (0, 0, -2)),
        ("float16.mrc", (0, 1), (0, 0)),
    ],
)
def test_public_files(name, order, starts, vendor, out):
    path = vendor / "mrc" / "mrcfile" / name
    image = zm.write_image(path, out)
    with mrcfile.open(path) as file:
        assert_same_bits(image[...], file.data.transpose(order))
        scale = [float(file.voxel_size[axis]) for axis in image.axes]
        assert image.attrs["mrc"]["labels"] == [file.header.label[0].decode().rstrip()]
    assert image.scale == pytest.approx(scale)
    assert image.translation == pytest.approx(np.multiply(starts, scale))


def test_a_preview_beside_the_planes_is_left_out(tmp_path):
    planes = np.arange(3 * 4 * 5, dtype="int16").reshape(3, 4, 5)
    for number, plane in enumerate(planes):
        mrcfile.write(tmp_path / f"z{number}.mrc", plane)
    cli("thumbnail", tmp_path / "z0.mrc", tmp_path / "preview.png")
    np.testing.assert_array_equal(zm.open_image(tmp_path)[...], planes)
