"""TIFFs in every form: generated ones, sets of files, several series, and what is not read."""

import json
import pickle
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import ome_zarr_models.v04
import pytest
import tifffile
import zarr

import tiffs
import zarramid as zm
from helpers import assert_same_bits, chunk_files, cli, files, noise, ome, stamps, stored_levels

PIXELS = noise((3, 20, 30))


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1]) if sys.platform == "linux" else 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*does not say what its axes are")
@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in range(0, 400, 50)], ids=str)
def test_generated_tiffs_match_and_are_read_once(seeds, tmp_path):
    zm.write_image(PIXELS[0], tmp_path / "imports all that is needed")
    for seed in seeds:
        path = tmp_path / f"{seed}.tif"
        written = tiffs.write(path, seed, side=300)
        axes, expected = tiffs.in_stored_order(written.axes, written.pixels)
        before = bytes_read()
        image = zm.write_image(path, tmp_path / str(seed), levels=2, codec="none", chunks={"y": 90, "x": 110})
        read = bytes_read() - before
        with tifffile.TiffFile(path) as tiff:
            pixels = sum(sum(page.databytecounts) for page in tiff.pages)
            directory, pages = (path.stat().st_size - pixels) / len(tiff.pages) + 1024, len(tiff.pages)
        # A strip or tile that is decoded again is read again. A directory may be, once for each chunk.
        visits = 3 * pages + len(chunk_files(tmp_path / str(seed) / "0"))
        assert read < pixels + visits * directory + 20_000, (seed, written.settings)
        assert image.axes == axes, (seed, written.settings)
        if written.tolerance:
            np.testing.assert_allclose(image[...].astype(int), expected, atol=written.tolerance)
        else:
            assert image[...].tobytes() == expected.tobytes(), (seed, written.settings)


@pytest.mark.slow
def test_more_than_ten_thousand_pages_and_a_description_in_latin_1(tmp_path, out):
    pixels = noise((10_050, 2, 3))
    tifffile.imwrite(
        tmp_path / "a.tif", pixels, photometric="minisblack", metadata=None, description=b"5 \xb5m"
    )
    assert_same_bits(zm.write_image(tmp_path / "a.tif", out, axes="tyx", chunks=-1, levels=1)[...], pixels)


@pytest.mark.parametrize("photometric", ["palette", "miniswhite"])
def test_stored_values_are_kept(photometric, tmp_path):
    colors = {"colormap": noise((3, 256))} if photometric == "palette" else {}
    tifffile.imwrite(tmp_path / "a.tif", PIXELS[0].astype("uint8"), photometric=photometric, **colors)
    np.testing.assert_array_equal(zm.open_image(tmp_path / "a.tif")[...], PIXELS[0])


@pytest.mark.parametrize("kind", ["ome", "svs"])
def test_a_pyramid_is_read_at_full_resolution(kind, tmp_path):
    rgb, path = noise((64, 96, 3), "uint8"), tmp_path / f"a.{kind}.tif"
    with tifffile.TiffWriter(path) as tiff:
        if kind == "ome":
            tiff.write(rgb, subifds=1, tile=(32, 32), metadata={"PhysicalSizeX": 0.499})
            tiff.write(rgb[::2, ::2], subfiletype=1, tile=(32, 32))
        else:
            tiff.write(rgb, tile=(32, 32), description="Aperio Image Library|MPP = 0.499", metadata=None)
            tiff.write(rgb[::8, ::8], metadata=None)
            tiff.write(rgb[::2, ::2], tile=(32, 32), metadata=None)
    image = zm.open_image(path)
    assert_same_bits(image[...], rgb.transpose(2, 0, 1))
    assert (image.scale[2], [it.color for it in image.channels]) == (0.499, ["FF0000", "00FF00", "0000FF"])


def test_a_stack_of_imagej_with_one_directory(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, imagej=True, truncate=True, metadata={"axes": "TYX"})
    assert_same_bits(zm.open_image(tmp_path / "a.tif")[...], PIXELS)


def test_a_companion_file_however_it_was_saved(tmp_path):
    companion = tiffs.write_set(tmp_path, PIXELS)
    image = zm.write_image(companion, tmp_path / "clean")
    assert (image.name, image.axes, image.scale[0], image.channels[0].name) == ("set", "zyx", 2.5, "DAPI")
    assert_same_bits(image[...], PIXELS)
    text = companion.read_text().replace("<Channel ", '<Unknown a="1"/><Channel Other="2" ')
    companion.write_text(text, "utf-8-sig", newline="\r\n")
    zm.write_image(companion, tmp_path / "saved")
    saved, clean = files(tmp_path / "saved"), files(tmp_path / "clean")
    assert b"<Unknown " in saved.pop(own := "OME/original/description.xml") and clean.pop(own)
    assert saved == clean

    companion.write_text(text.replace("plane 1", "../plane 1"))
    with pytest.raises(zm.FormatError, match="outside its folder"):
        zm.open_image(companion)
    companion.write_text(text.replace("<Image", "<a>" * 100_000 + "</a>" * 100_000 + "<Image"))
    with pytest.raises(zm.FormatError, match="nested over 128 deep"):
        zm.open_image(companion)


def test_the_public_sets_from_any_of_their_paths(data):
    folder = data / "ometiff-jl/multiples"
    expected = tifffile.imread(folder / "master/multifile-Z1.ome.tiff")
    for path in (
        "master",
        "companion",
        "companion/multifile.companion.ome",
        "master/multifile-Z{z}.ome.tiff",
    ):
        assert_same_bits(zm.open_image(folder / path)[...], expected)


@pytest.fixture
def several(tmp_path):
    with tifffile.TiffWriter(tmp_path / "several.ome.tif") as tiff:
        tiff.write(
            PIXELS,
            photometric="minisblack",
            metadata={"axes": "ZYX", "Name": "<a> & \x7fb", "PhysicalSizeX": 0.5},
        )
        tiff.write(PIXELS[0, :9].astype("float32"), metadata={"Name": "second"})
    return tmp_path / "several.ome.tif"


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_all_series_become_a_group(version, several, tmp_path, out):
    assert "2 images" in cli("convert", several, out, "--version", version).stderr
    assert (ome(out)["bioformats2raw.layout"], ome(out / "OME")["series"]) == (3, ["0", "1"])
    assert_same_bits(stored_levels(out / "0")[0][...], PIXELS)
    assert_same_bits(zm.open_image(out, series=1)[...], PIXELS[0, :9].astype("float32"))
    images = ElementTree.parse(out / "OME/METADATA.ome.xml").getroot()
    assert [(it.get("Name"), it[0].get("SizeZ"), it[0].get("PhysicalSizeX")) for it in images] == [
        ("<a> &  b", "3", "0.5"),
        ("second", "1", None),
    ]
    assert zm.verify(out).ok
    if version == "0.4":
        assert len(ome_zarr_models.v04.BioFormats2Raw.from_zarr(zarr.open_group(out, mode="r")).images) == 2

    cli("convert", out, tmp_path / "again", "--version", version)
    assert files(tmp_path / "again") == files(out)
    for path in (several, out):
        with pytest.raises(ValueError, match=r'holds 2 series(.|\n)*1: "second", yx \[9, 30\], float32'):
            zm.open_image(path)
        assert [it["axes"] for it in json.loads(cli("info", path, "--json").stdout)["series"]] == [
            "zyx",
            "yx",
        ]
        assert "\x7f" not in cli("info", path).stdout


@pytest.mark.slow
def test_a_group_is_resumed_and_replaced_but_nothing_else_is(several, tmp_path, out):
    cli("convert", several, out / "0", "--series", 0)
    first = stamps(out / "0")
    assert "already there" in cli("convert", several, out, code=1).stderr
    cli("convert", several, out, "--resume")
    assert (
        stamps(out / "0") == first and "finished already" in cli("convert", several, out, "--resume").stderr
    )
    cli("convert", several, out, "--overwrite", "--codec", "gzip")
    assert stamps(out / "0") != first and zm.verify(out).ok
    for taken in (out / "0", tmp_path):
        assert "don't replace" in cli("convert", several, taken, "--overwrite", code=1).stderr
    assert "--series" in cli("convert", several, tmp_path / "new", "--name", "one", code=2).stderr


@pytest.mark.slow
def test_the_xml_of_another_writer_is_never_lost(several, tmp_path, out):
    xml = out / "OME/METADATA.ome.xml"
    xml.parent.mkdir(parents=True)
    xml.write_text("<OME>theirs</OME>")
    assert "of its own" in cli("convert", several, out, code=1).stderr
    xml.unlink()
    cli("convert", several, out)
    xml.write_text("<OME>theirs</OME>")
    cli("convert", several, out, "--resume")
    assert "kept as it is" in cli("convert", out, out, "--overwrite", "--scale=y=7,x=7").stderr
    assert xml.read_text() == "<OME>theirs</OME>"


def test_a_member_with_another_uuid_is_named(tmp_path):
    companion = tiffs.write_set(tmp_path, PIXELS)
    tifffile.imwrite(tmp_path / "plane 1.tif", PIXELS[0], ome=True)
    with pytest.warns(match='"plane 1.tif" has another UUID'):
        zm.open_image(companion)


def test_packbits_with_a_predictor_is_read_with_a_notice(tmp_path, out):
    tifffile.imwrite(tmp_path / "in.tif", PIXELS[0], compression="packbits", predictor=True)
    with pytest.warns(UserWarning, match="libtiff ignores it"):
        assert_same_bits(zm.write_image(tmp_path / "in.tif", out)[...], PIXELS[0])


@pytest.mark.parametrize(
    "shape, axes, settings, expected",
    [
        ((5, 2, 16, 20), "TCYX", {"description": "my experiment"}, (5, 2, 16, 20)),
        ((3, 16, 20, 3), "CYXS", {"imagej": True, "truncate": True}, (9, 16, 20)),
    ],
)
def test_no_axis_is_lost(shape, axes, settings, expected, tmp_path, out):
    tifffile.imwrite(tmp_path / "in.tif", noise(shape, "uint8"), metadata={"axes": axes}, **settings)
    assert zm.write_image(tmp_path / "in.tif", out).shape == expected


def test_a_last_strip_may_be_counted_as_a_whole_one(tmp_path):
    path = tmp_path / "in.tif"
    tifffile.imwrite(path, PIXELS[0], rowsperstrip=8)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tiff.pages.first.tags["StripByteCounts"].overwrite((8 * 30 * 2,) * 3)
    assert_same_bits(zm.open_image(path)[...], PIXELS[0])
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(zm.FormatError, match="damaged"):
        zm.open_image(path)


def write_positions(path, planes):
    sizes = 'DimensionOrder="XYZCT" Type="uint16" SizeX="30" SizeY="20" SizeZ="3" SizeC="1" SizeT="1"'
    images = (f'<Image Name="Pos{n}"><Pixels {sizes}>{it}</Pixels></Image>' for n, it in enumerate(planes))
    xml = f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">{"".join(images)}</OME>'
    tifffile.imwrite(path, PIXELS, photometric="minisblack", description=xml, metadata=None)


def test_one_position_of_a_set_converts_alone_only_on_request(tmp_path, out):
    planes = [
        f'<TiffData PlaneCount="3"><UUID FileName="Pos{n}.ome.tif">{n}</UUID></TiffData>' for n in range(3)
    ]
    write_positions(tmp_path / "Pos1.ome.tif", planes)
    assert '"Pos0.ome.tif" are missing' in cli("convert", tmp_path / "Pos1.ome.tif", out, code=1).stderr
    assert "only its own series" in cli("convert", tmp_path / "Pos1.ome.tif", out, "--lenient").stderr
    assert zm.open_image(out).name == "Pos1"
    assert_same_bits(zm.open_image(out)[...], PIXELS)


def test_an_image_without_planes_is_not_counted_as_a_series(tmp_path):
    write_positions(tmp_path / "in.ome.tif", ['<TiffData PlaneCount="0"/>', '<TiffData PlaneCount="3"/>'])
    assert zm.open_image(tmp_path / "in.ome.tif").name == "Pos1"


def test_a_series_of_a_group_pickles_and_takes_the_xml_along(tmp_path, out):
    write_positions(tmp_path / "in.ome.tif", ['<TiffData PlaneCount="3"/>'] * 2)
    cli("convert", tmp_path / "in.ome.tif", out)
    assert pickle.loads(pickle.dumps(zm.open_image(out, series=1))).name == "Pos1"
    (out / "OME/METADATA.ome.xml").write_text("<OME/>")
    cli("convert", out, tmp_path / "one", "--series", 1)
    assert (tmp_path / "one/OME/METADATA.ome.xml").read_text() == "<OME/>"
