"""Planning a conversion and running it, from Python and from the command line."""

import json
import zipfile

import numpy as np
import pytest
import tifffile

import yokogawa
import zarramid as zm
from helpers import chunk_files, cli, files, message_of, noise, stamps

PIXELS = noise((2, 300, 400))


@pytest.fixture(params=["image", "series", "plate", "stack"])
def source(request, tmp_path):
    """A source of each shape that a conversion can take."""
    path = tmp_path / request.param
    if request.param == "plate":
        yokogawa.make(path, yokogawa.grid(wells=((2, 3), (2, 4))))
    elif request.param == "stack":
        path.mkdir()
        for number, plane in enumerate(PIXELS):
            tifffile.imwrite(path / f"z{number}.tif", plane)
    else:
        with tifffile.TiffWriter(path, ome=True) as tiff:
            for number in range(2 if request.param == "series" else 1):
                tiff.write(PIXELS + number, metadata={"axes": "CYX"})
    return path


@pytest.mark.parametrize("name", ["out.ome.zarr", "out.ozx"])
def test_python_writes_what_the_command_writes(source, name, tmp_path):
    cli("convert", source, tmp_path / "command" / name, "--chunks", "y=128,x=128")
    result = zm.convert(source, tmp_path / "python" / name, chunks={"y": 128, "x": 128})
    assert files(tmp_path / "python") == files(tmp_path / "command")
    if source.name == "plate":
        assert list(result.wells) == ["B/03", "B/04"]
    elif source.name == "series":
        np.testing.assert_array_equal([image[...] for image in result], [PIXELS, PIXELS + 1])
    else:
        np.testing.assert_array_equal(result[...], PIXELS)


@pytest.mark.parametrize("name", ["out.ome.zarr", "out.ozx"])
def test_a_dry_run_writes_nothing_and_describes_each_image(source, name, tmp_path):
    dest, before = tmp_path / "new" / name, files(tmp_path)
    text = cli("convert", source, dest, "--dry-run", "--levels", "3").stdout
    assert text == zm.convert(source, dest, dry_run=True, levels=3) + "\n"
    assert files(tmp_path) == before
    assert (
        text.count("Would write")
        == text.count("levels   3,")
        == (2 if source.name in ("series", "plate") else 1)
    )

    result = zm.convert(source, dest, levels=3)
    image = result
    if source.name == "plate":
        image = result.wells["B/03"][0]
    elif source.name == "series":
        image = result[0]
    for shape in (image.shape, image.levels[0].chunks, image.levels[-1].shape):
        assert " x ".join(map(str, shape)) in text


def test_a_dry_run_is_refused_where_the_conversion_would_be(source, tmp_path, out):
    assert "levels" in message_of(ValueError, zm.convert, source, out, dry_run=True, levels=0)
    zm.convert(source, out)
    before = stamps(out)
    assert "already there" in cli("convert", source, out, "--dry-run", code=1).stderr
    assert "replaces what is there" in zm.convert(source, out, dry_run=True, overwrite=True)
    assert "Would write" not in zm.convert(source, out, dry_run=True, resume=True)
    assert stamps(out) == before


def test_a_dry_run_lists_what_an_overwrite_would_delete(tmp_path, out):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS[0])
    zm.write_image(PIXELS[0], out, scale=0.5, units="um", labels={"ids": PIXELS[0] // 50})
    kept = zm.convert(tmp_path / "a.tif", out, dry_run=True, overwrite=True)
    assert "deletes" not in kept and "y 0.5 micrometer" in kept
    dropped = zm.convert(tmp_path / "a.tif", out, dry_run=True, overwrite=True, children="drop")
    assert "deletes  labels\n" in dropped


def test_a_dry_run_over_a_zip_file_checks_the_source(tmp_path, out):
    file = tmp_path / "plate.ozx"
    zm.pack(zm.write_plate({"A01": PIXELS[0]}, tmp_path / "plate"), file)
    for options in ({"overwrite": True}, {"resume": True}):
        message_of(FileNotFoundError, zm.convert, tmp_path / "absent.tif", file, dry_run=True, **options)
    zm.write_image(PIXELS[0], out)
    assert "a plate" in message_of(FileExistsError, zm.convert, out, file, dry_run=True, overwrite=True)
    assert "Would compare" in zm.convert(out, file, dry_run=True, resume=True)


def test_a_zipped_source_is_converted_like_the_unzipped_one(source, tmp_path):
    zm.convert(source, tmp_path / "plain")
    (tmp_path / "other").write_text("so that the source is not the only entry")
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in [source, *source.glob("*"), tmp_path / "other"]:
            archive.write(path, path.relative_to(tmp_path))
    zm.convert(tmp_path / "all.zip" / source.name, tmp_path / "zipped")
    assert chunk_files(tmp_path / "zipped") == chunk_files(tmp_path / "plain")


def test_a_measurement_with_an_empty_zarr_group_in_it_is_converted(tmp_path, out):
    yokogawa.make(tmp_path / "plate", yokogawa.grid())
    (tmp_path / "plate/zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
    assert list(zm.convert(tmp_path / "plate", out).wells) == ["B/03"]


def test_labels_and_a_list_of_files_are_converted(tmp_path, out):
    paths = [tmp_path / f"z{number}.tif" for number in range(2)]
    for path, plane in zip(paths, PIXELS, strict=True):
        tifffile.imwrite(path, plane)
    np.save(tmp_path / "ids.npy", PIXELS // 50)
    image = zm.convert(tmp_path.glob("z*.tif"), out, labels={"ids": tmp_path / "ids.npy"})
    np.testing.assert_array_equal(image[...], PIXELS)
    np.testing.assert_array_equal(image.labels["ids"][...], PIXELS // 50)
    np.testing.assert_array_equal(zm.convert(paths, tmp_path / "listed.zarr")[...], PIXELS)
    assert "negative" in message_of(ValueError, zm.convert, paths, tmp_path / "other.zarr", series=-1)
    assert "write_image" in message_of(TypeError, zm.convert, PIXELS, tmp_path / "other.zarr")


def test_info_names_the_format_that_the_list_has(source):
    names = [entry["name"] for entry in json.loads(cli("formats", "--json").stdout)]
    info = json.loads(cli("info", source, "--json").stdout)
    assert info.get("series", [info])[0]["format"].removesuffix(" plate") in names
    assert all(name in cli("formats").stdout for name in names)


def test_an_unknown_file_gets_the_list_of_formats(tmp_path, out):
    (tmp_path / "notes").write_text("not an image")
    message = message_of(zm.FormatError, zm.convert, tmp_path / "notes", out)
    assert all(entry["name"] in message for entry in json.loads(cli("formats", "--json").stdout))
