"""Stores as one zip file."""

import json
import pickle
import shutil
import zipfile

import ngff_zarr
import numpy as np
import pytest
import zarr
from ngff_zarr import rfc9_zip

import zarramid as zm
from helpers import assert_same_bits, cli, files, noise, stored_levels

PIXELS = noise((2, 40, 50))
OPTIONS = {"axes": "cyx", "scale": 0.5, "levels": 3, "chunks": (1, 16, 16)}


@pytest.fixture
def image(out):
    return zm.write_image(PIXELS, out, labels={"ids": PIXELS[:1]}, shards=(1, 32, 32), **OPTIONS)


def contents(file):
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_packed_store_is_what_rfc_9_asks_for(image, tmp_path):
    file = tmp_path / "a.ozx"
    assert "Packed" in cli("convert", image.path, file).stderr
    assert contents(file) == files(image.path)
    with zipfile.ZipFile(file) as archive:
        assert {entry.compress_type for entry in archive.infolist()} == {zipfile.ZIP_STORED}
        assert archive.namelist() == rfc9_zip._order_files_rfc9(archive.namelist())
    assert b"PK\6\6" in file.read_bytes()[-300:]
    assert (rfc9_zip.read_ozx_version(file), rfc9_zip.read_ozx_json_first(file)) == ("0.5", True)
    theirs = ngff_zarr.from_ngff_zarr(str(file), validate=True).images
    for level, own in zip(theirs, image.levels, strict=True):
        assert_same_bits(np.asarray(level.data), own[...])
    assert_same_bits(
        zarr.open_array(zarr.storage.ZipStore(file), path="labels/ids/0", mode="r")[...], PIXELS[:1]
    )
    zm.pack(file, tmp_path / "again.ozx")
    assert (tmp_path / "again.ozx").read_bytes() == file.read_bytes()


@pytest.mark.parametrize("writer", ["ours", "ngff-zarr", "zip of the folder"])
def test_a_zip_is_read_like_its_folder(writer, image, tmp_path, out):
    file = tmp_path / ("a.zip" if "zip" in writer else "a.ozx")
    if writer == "ours":
        zm.pack(image, file)
    elif writer == "ngff-zarr":
        rfc9_zip.write_store_to_zip(out, file)
    else:
        shutil.make_archive(tmp_path / "a", "zip", tmp_path, out.name)
    packed = pickle.loads(pickle.dumps(zm.open_image(file)))
    assert_same_bits(packed.labels["ids"].to_dask(1).compute(), image.labels["ids"].levels[1][...])
    assert zm.open_array(file / "0").stats().sum == PIXELS.sum() and zm.verify(file).ok
    assert json.loads(cli("info", file, "--json").stdout)["labels"] == ["ids"]
    cli("convert", file, tmp_path / "back", "--levels=3", "--chunks=1,16,16", "--shards=1,32,32")
    assert files(tmp_path / "back") == files(out)


def test_the_public_zips(data):
    paths = sorted((data / "rome").glob("*.zip"))
    assert len(paths) == 5
    for path in paths:
        assert_same_bits(zm.open_image(path)[...], stored_levels(path.with_suffix(""))[0][...])


def test_convert_writes_any_source_into_a_zip(tmp_path):
    np.save(tmp_path / "a.npy", PIXELS)
    old = zm.write_plate({"B03": PIXELS}, tmp_path / "old", version="0.4", **OPTIONS)
    cli("convert", tmp_path / "a.npy", tmp_path / "a.ozx", "--axes=cyx", "--version=0.6")
    cli("convert", old.path, tmp_path / "plate.ozx")
    assert_same_bits(zm.open_image(tmp_path / "a.ozx")[...], PIXELS)
    (image,) = zm.open_plate(tmp_path / "plate.ozx").wells["B/03"]
    assert (image.version, list(image.rois)) == ("0.5", ["FOV_ROI_table", "well_ROI_table"])
    assert "finished already" in cli("convert", old.path, tmp_path / "plate.ozx", "--resume").stderr
    assert "axes" in cli("convert", tmp_path / "a.npy", tmp_path / "b.ozx", code=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "a.ozx", "old", "plate.ozx"]


def test_only_a_zipped_store_is_replaced_and_only_on_request(image, tmp_path):
    file = zm.pack(image, tmp_path / "a.ozx")
    with pytest.raises(FileExistsError):
        zm.pack(image, file)
    cli("convert", file, file, "--overwrite", "--levels=1")
    assert len(zm.open_image(file).levels) == 1
    (tmp_path / "thesis.zip").write_text("mine")
    with pytest.raises(FileExistsError, match="no Zarr store"):
        zm.pack(image, tmp_path / "thesis.zip", overwrite=True)
    for write in (
        lambda: zm.write_image(PIXELS[0], tmp_path / "new.ozx"),
        lambda: zm.write_labels(PIXELS[:1], file, "more"),
        lambda: zm.build_pyramid(file),
        lambda: zm.open_image(file, "r+"),
        lambda: zm.correct_illumination(file, {"channel 0": PIXELS[0]}, in_place=True),
    ):
        with pytest.raises(ValueError, match="is not written to"):
            write()


def test_a_write_that_is_under_way_is_not_packed(image, tmp_path):
    with zm.open_image(image.path, "r+") as live, live.batch():
        live[0, 0, 0] = 1
        with pytest.raises(zm.IncompleteError):
            zm.pack(image, tmp_path / "a.ozx")
    assert not list(tmp_path.glob("*.ozx")) and not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("damage", ["cut", "flipped", "../outside", "/outside"])
def test_a_bad_zip_is_refused(damage, tmp_path, out):
    zm.pack(zm.write_image(PIXELS, out, codec="none", **OPTIONS), file := tmp_path / "a.ozx")
    whole = file.read_bytes()
    if "outside" in damage:
        with zipfile.ZipFile(file, "a") as archive:
            archive.writestr(damage, "")
    else:
        file.write_bytes(
            whole[:-200] if damage == "cut" else whole.replace(PIXELS[0, 0, :8].tobytes(), bytes(16))
        )
    with pytest.raises(zm.FormatError, match=r"a\.ozx"):
        zm.open_image(file)[...]


def test_overwriting_a_zip_behaves_like_overwriting_a_folder(image, tmp_path):
    np.save(tmp_path / "a.npy", PIXELS + 1)
    plate = zm.pack(zm.write_plate({"A01": image, "A02": image}, tmp_path / "plate"), tmp_path / "plate.ozx")
    before = contents(plate)
    for source, *flags in ([f"{plate}/A/01/0"], [image.path], [tmp_path / "a.npy", "--axes=cyx"]):
        cli("convert", source, plate, "--overwrite", *flags, code=1)
    assert contents(plate) == before

    file = zm.pack(image, tmp_path / "a.ozx")
    cli("convert", tmp_path / "a.npy", file, "--axes=cyx", "--overwrite")
    assert_same_bits(zm.open_image(file)[...], PIXELS + 1)
    assert_same_bits(zm.open_image(file).labels["ids"][...], PIXELS[:1])
    bare = zm.write_image(PIXELS, tmp_path / "bare", **OPTIONS)
    with pytest.raises(FileExistsError, match=r"labels.*would be lost"):
        zm.pack(bare, file, overwrite=True)
    cli("convert", bare.path, file, "--overwrite", "--children=drop")
    assert contents(file) == files(bare.path) and not list(tmp_path.glob("*.unpacked"))


def test_resume_continues_a_zip_or_checks_a_finished_one(image, tmp_path):
    file, folder, flags = tmp_path / "a.ozx", tmp_path / "a.ozx.unpacked", ["--axes=cyx", "--resume"]
    np.save(source := tmp_path / "a.npy", PIXELS)
    # Simulate the leftovers of a run that was killed while packing.
    cli("convert", source, folder / "store", "--axes=cyx")
    (folder / "being-packed").touch()
    (tmp_path / ".a.ozx.part").write_bytes(bytes(100_000))
    assert "works in" in cli("convert", folder / "store", file, "--overwrite", "--levels=2", code=2).stderr
    expected = files(folder / "store")
    cli("convert", source, file, *flags)
    assert contents(file) == expected and not list(tmp_path.glob(".*"))

    assert "finished already" in cli("convert", source, file, *flags).stderr
    for other in ([source, file, *flags, "--levels=2"], [image.path, file, "--resume"]):
        assert "not what this write would make" in cli("convert", *other, code=1).stderr
    assert contents(file) == expected and not folder.exists()
    file.write_text("junk")
    cli("convert", source, file, *flags, code=1)


def test_a_zip_with_macos_metadata_opens_with_or_without_its_inner_folder(image, tmp_path, out):
    with zipfile.ZipFile(file := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {".DS_Store": b"", "__MACOSX/._a": b""}.items():
            archive.writestr(name, data)
        for name, data in files(out).items():
            archive.writestr(f"a.zarr/{name}", data)
    for path in (file, file / "a.zarr"):
        assert_same_bits(zm.open_image(path)[...], PIXELS)
