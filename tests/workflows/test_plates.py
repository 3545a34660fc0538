"""Plates from any source: adding wells, resuming, clusters, and working on all wells."""

import json
import pickle
import signal
import subprocess
import time

import dask.array as da
import h5py
import numpy as np
import ome_zarr.io
import ome_zarr.reader
import ome_zarr_models.v05
import pytest
import tifffile
import zarr

import zarramid as zm
from helpers import cli, command, edit_json, files, noise, ome, stamps, stored_levels, write_table
from lazy import Counted
from yokogawa import FIELD, grid, make

WELLS = [(2, 3), (2, 4), (3, 3), (8, 12)]
OPTIONS = {"axes": "cyx", "channels": ["DAPI", "GFP"], "levels": 2, "chunks": (1, 16, 16)}
FLAT = noise(FIELD, seed=7) + 100

pytestmark = pytest.mark.filterwarnings("ignore:.*(were clipped|already corrected)")


@pytest.fixture
def folder(tmp_path):
    return make(tmp_path / "in", grid(WELLS))


def images(count):
    return [noise((2, *FIELD), seed=seed) for seed in range(count)]


def test_a_mapping_of_any_sources(tmp_path, out):
    a, b, c, d = images(4)
    tifffile.imwrite(tmp_path / "b.tif", b, metadata={"axes": "CYX"})
    stored = zm.write_image(d, tmp_path / "d", labels={"ids": d[:1]}, **OPTIONS)
    given = {"C05": [a, tmp_path / "b.tif"], "b/3": da.from_array(c, 10), "B/04": stored}
    plate = zm.write_plate(given, out, name="screen", attrs={"lab": 1}, **OPTIONS)
    assert (plate.name, plate.attrs, plate.rows, len(plate.columns)) == ("screen", {"lab": 1}, [*"ABC"], 5)
    assert list(plate.wells) == ["B/03", "B/04", "C/05"]
    for path, pixels in {"C/05/0": a, "C/05/1": b, "B/03/0": c, "B/04/0": d}.items():
        np.testing.assert_array_equal(stored_levels(out / path)[0][...], pixels)
    assert list(plate.wells["B04"][0].labels) == ["ids"]
    assert plate.wells["C/05"][1].rois["FOV_ROI_table"] == {"FOV_1": np.s_[0:2, 0:24, 0:32]}
    assert len(list(ome_zarr_models.v05.HCS.from_zarr(zarr.open_group(out, mode="r")).well_groups)) == 3


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_py_tiles_the_plate(version, folder, out):
    zm.write_plate(folder, out, version=version, levels=2, wells=["B/03", "C/03"])
    tiled = next(iter(ome_zarr.reader.Reader(ome_zarr.io.parse_url(out))())).data[0]
    assert tiled.shape == (2, 2, 8 * 48, 12 * 64)
    np.testing.assert_array_equal(tiled[..., 96:144, 128:192], folder.expected("C/03"))


def test_the_handle(folder, out):
    plate = zm.write_plate(folder, out, wells="B03")
    copy = pickle.loads(pickle.dumps(plate))
    zm.write_plate(folder, out, wells=["H/12"])
    assert list(plate.wells) == list(copy.wells) == ["B/03", "H/12"]
    assert "h12" in plate.wells and "B/04" not in plate.wells and 3 not in plate.wells
    with pytest.raises(KeyError, match="no well 'B/04'"):
        plate.wells["B/04"]
    with zm.open_plate(out, "r+").wells["B/03"][0] as image:
        image[0, 0, :2, :2] = 9
    assert plate.wells["B/03"][0][0, 0, 1, 1] == 9
    with pytest.raises(zm.FormatError, match="not an OME-Zarr plate"):
        zm.open_plate(out / "B/03/0")


@pytest.mark.slow
def test_processes_add_wells_at_once(tmp_path, out):
    folder = make(tmp_path / "in", grid([(row, column) for row in (1, 2, 3) for column in (1, 2, 3, 4)]))
    writers = [subprocess.Popen(command("convert", folder, out, "-q", "--wells", it)) for it in folder.wells]
    assert [writer.wait() for writer in writers] == [0] * 12
    zm.write_plate(folder, tmp_path / "at once")
    assert files(out) == files(tmp_path / "at once")


def test_ctrl_c_ends_the_wait_for_the_plate_lock(folder, out):
    fcntl = pytest.importorskip("fcntl")
    zm.write_plate(folder, out, wells=["B/04"])
    (out / ".zarramid").mkdir()
    with (out / ".zarramid/turn-metadata").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        with subprocess.Popen(command("convert", folder, out, "--wells", "B/03")) as waiter:
            while waiter.poll() is None and not (out / ".zarramid/lock").exists():
                time.sleep(0.01)
            waiter.send_signal(signal.SIGINT)
            try:
                assert waiter.wait(20) == 130
            finally:
                waiter.kill()
    assert len(zm.write_plate(folder, out, resume=True).wells) == 4 and zm.verify(out).ok


def test_a_well_is_replaced_only_on_request_and_resume_skips_it(folder, tmp_path, out):
    zm.write_plate(folder, out, wells=["B/04"])
    before = stamps(out / "B/04")
    with pytest.raises(FileExistsError, match="B/04"):
        zm.write_plate(folder, out)
    assert not (out / "B/03").exists()
    assert "3 images; the plate has 4 wells" in cli("convert", folder, out, "--resume").stderr
    assert "finished already" in cli("convert", folder, out, "--resume").stderr
    assert stamps(out / "B/04") == before

    zm.write_labels(np.ones((2, 48, 64), "uint8"), out / "B/03/0", "ids")
    plate = zm.write_plate(folder, out, wells=["B/03"], overwrite=True, codec="zstd")
    assert list(plate.wells["B/03"][0].labels) == ["ids"] and len(plate.wells) == 4
    assert stamps(out / "B/04") == before and zm.verify(out).ok


def test_nothing_but_a_plate_is_written_into(folder, tmp_path):
    zm.write_image(noise((4, 4)), tmp_path / "image")
    for taken in (tmp_path / "image", folder.path):
        before = files(taken)
        with pytest.raises(FileExistsError, match="replaces nothing else"):
            zm.write_plate(folder, taken, overwrite=True)
        assert files(taken) == before


@pytest.mark.parametrize("kind", ["folder", "arrays", "lazy"])
def test_every_scheduler_gives_the_same_bytes(kind, scheduler, folder, tmp_path, out):
    a, b, c = images(3)
    options = {"flatfield": {"GFP": FLAT}, "background": 5, **({} if kind == "folder" else OPTIONS)}
    options["channels"] = ["DAPI", zm.Channel("GFP", window=(5, 50))]
    plain = folder if kind == "folder" else {"A/01": [a, b], "B/02": c}
    zm.write_plate(plain, tmp_path / "plain", **options)
    counted, reports = Counted(np.stack([a, b, c]), (3, 1, 10, 20), tmp_path), []
    with h5py.File(tmp_path / "c.h5", "w") as file:
        given = {
            "folder": folder,
            "arrays": {"A/01": [a, b], "B/02": file.create_dataset("c", data=c)},
            "lazy": {"A/01": list(counted.array[:2]), "B/02": counted.array[2]},
        }[kind]
        zm.write_plate(given, out, scheduler=scheduler, progress=lambda *it: reports.append(it), **options)
        assert files(out) == files(tmp_path / "plain")
        assert reports == sorted(reports) and reports[-1][0] == reports[-1][1] > 0
        zm.write_plate(given, out, scheduler=scheduler, resume=True, **options)
    assert files(out) == files(tmp_path / "plain")
    if kind == "lazy":
        counted.assert_once()


def test_segment_does_each_field_of_each_well(folder, out):
    plate, calls = zm.write_plate(folder, out), []

    def one_object(pixels, block):
        calls.append((block.name, pixels.shape))
        return np.ones(pixels.shape, "uint8")

    settings = {"channel": "GFP", "blocks": "FOV_ROI_table"}
    assert isinstance(zm.segment(one_object, plate, "cells", wells=["B03"], **settings), zm.Plate)
    zm.segment(one_object, out, "cells", resume="the same", **settings)
    assert sorted(calls) == sorted([(f"FOV_{n}", (2, *FIELD)) for n in (1, 2, 3, 4)] * 4)
    for (image,) in plate.wells.values():
        np.testing.assert_array_equal(image.labels["cells"][0, :: FIELD[0], :: FIELD[1]], [[1, 2], [3, 4]])
    with pytest.raises(ValueError, match='no channel "RFP"'):
        zm.segment(one_object, plate, "other", channel="RFP")
    with pytest.raises(ValueError, match="not a plate"):
        zm.segment(one_object, out / "B/03/0", "other", wells=["B03"])
    assert len(calls) == 16 and zm.verify(out).ok


def test_info_and_verify(folder, out):
    cli("convert", folder, out)
    text, facts = cli("info", out).stdout, json.loads(cli("info", out, "--json").stdout)
    assert "8 rows, 12 columns" in text and "B    03 04" in text and "FOV_ROI_table" in text
    assert facts["wells"]["H/12"] == ["H/12/0"] and facts["first_image"]["shape"] == [2, 2, 48, 64]
    assert cli("verify", out).stdout.count("\n") == 1
    (out / "C/03/0/0/c/0/0/0/0").write_bytes(b"spoiled")
    assert "C/03/0/0" in cli("verify", out, code=1).stdout


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_stored_plate_is_converted_with_labels_and_tables(version, folder, tmp_path, out):
    import ngio

    first = zm.write_plate(folder, tmp_path / "first", attrs={"lab": 1})
    zm.segment(lambda pixels: pixels % 3, first, "ids", channel=0)
    cli("convert", first.path, out, "--version", version, "--chunks", "1,1,8,8", "--levels", 3)
    plate = zm.open_plate(out)
    assert (plate.name, plate.attrs, plate.rows, plate.version) == (
        first.name,
        {"lab": 1},
        first.rows,
        version,
    )
    for well, (old,) in first.wells.items():
        (new,) = plate.wells[well]
        assert (new.levels[0].chunks, len(new.labels["ids"].levels), new.rois) == ((1, 1, 8, 8), 3, old.rois)
        np.testing.assert_array_equal(new[...], old[...])
        np.testing.assert_array_equal(new.labels["ids"][...], old.labels["ids"][...])
    assert len(ngio.open_ome_zarr_container(out / "B/03/0").get_table("FOV_ROI_table").rois()) == 4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "fractal-tasks-core/plate_ones.zarr",
        "ome-zarr-examples/valid/plate-01.zarr",
        "zarr-java/ome/v0.4_hcs",
        "zarr-java/ome/v0.5_hcs",
    ],
)
def test_the_plates_of_other_writers(name, data, out):
    cli("convert", data / name, out)
    assert ome(out)["plate"].get("acquisitions") == ome(data / name)["plate"].get("acquisitions")
    for well in ome(data / name)["plate"]["wells"]:
        members = ome(data / name / well["path"])["well"]["images"]
        assert ome(out / well["path"])["well"]["images"] == members
        for path in (f"{well['path']}/{member['path']}" for member in members):
            np.testing.assert_array_equal(stored_levels(out / path)[0], stored_levels(data / name / path)[0])
    assert zm.verify(out).ok


@pytest.mark.parametrize(
    ("given", "options", "error", "words"),
    [
        ({}, {}, ValueError, "no wells"),
        ({"03": 1}, {}, TypeError, "not a source"),
        ({"03": FLAT}, {}, ValueError, "not a well"),
        ({(1, 2): FLAT}, {}, TypeError, "named by text"),
        ({"B3": FLAT, "B/03": FLAT}, {}, ValueError, "named twice"),
        ({"B3": FLAT}, {"wells": ["B4"]}, ValueError, "only of B/03"),
        ({"B3": FLAT}, {"background": 3}, ValueError, "Give flatfield"),
        ({"B3": FLAT, "B4": noise((2, 3, 4))}, {}, ValueError, "axes"),
        (FLAT, {}, TypeError, "not the source of a plate"),
    ],
)
def test_refusals(given, options, error, words, out):
    with pytest.raises(error, match=words):
        zm.write_plate(given, out, **options)
    assert not out.exists()


def test_flags_that_do_not_apply_are_refused(folder, tmp_path, out):
    np.save(tmp_path / "a.npy", FLAT)
    assert "(--series) does not apply" in cli("convert", folder, out, "--series", 0, code=2).stderr
    assert "(--labels) does not apply" in cli("convert", folder, out, "--labels", "a=b", code=2).stderr
    assert (
        "(--wells) does not apply" in cli("convert", tmp_path / "a.npy", out, "--wells", "B3", code=2).stderr
    )


@pytest.mark.parametrize("is_lazy", [False, True])
def test_wells_that_are_finished_are_listed_when_another_fails(is_lazy, out):
    class Failing:
        shape, dtype, ndim = FIELD, np.dtype("uint16"), 2

        def __getitem__(self, key):
            raise RuntimeError("the camera is on fire")

    failing = da.from_array(Failing(), meta=FLAT[:0, :0]) if is_lazy else Failing()
    zm.write_image(FLAT, out / "A/01/0")
    with pytest.raises(RuntimeError, match="on fire"):
        zm.write_plate({"A01": FLAT, "A02": failing}, out, resume=True, scheduler="synchronous")
    assert list(zm.open_plate(out).wells) == ["A/01"]


def test_plate_metadata_survives_further_writes(tmp_path, out):
    def with_acquisitions(document):
        plate = document["attributes"]["ome"]["plate"]
        plate |= {"acquisitions": [{"id": 1}, {"id": 2}], "rows": plate["rows"][::-1]}
        plate["wells"] = [plate["wells"][0] | {"rowIndex": 0}] * 2

    zm.write_plate({"B01": FLAT}, out)
    edit_json(out / "zarr.json", with_acquisitions)
    edit_json(
        out / "B/01/zarr.json", lambda it: it["attributes"]["ome"]["well"]["images"][0].update(acquisition=2)
    )
    assert zm.write_plate(out, tmp_path / "copy").rows == ["B", "A"]
    zm.write_plate({"B01": FLAT}, out, resume=True)
    assert ome(out / "B/01")["well"]["images"] == [{"path": "0", "acquisition": 2}]
    with pytest.raises(ValueError, match="several acquisitions"):
        zm.write_plate({"A01": FLAT}, out)
    assert zm.verify(out).ok and ome(out) == ome(tmp_path / "copy")


def test_tables_are_kept_replaced_and_dropped_as_asked(tmp_path, out):
    image = zm.write_image(FLAT, tmp_path / "image")
    write_table(image.path, "FOV_ROI_table", {"small": (0, 0, 4, 4)})
    first = zm.write_plate({"A01": image}, tmp_path / "first")
    zm.write_plate({"A01": FLAT + 1}, first.path, overwrite=True)
    assert list(first.wells["A01"][0].rois["FOV_ROI_table"]) == ["small"]

    write_table(first.path, "screen", {"old": (0, 0, 1, 1)})
    zarr.create_group(tmp_path / "first/A/01/registered")
    zm.write_plate(first, out)
    (tmp_path / "first/tables/screen/table.csv").write_text("new")
    zm.write_plate(first, out, overwrite=True)
    zm.write_plate(first, tmp_path / "bare", children="drop", overwrite=True)
    assert "A/01/registered" in zarr.open_group(out)
    assert (out / "tables/screen/table.csv").read_text() == "new" and not (tmp_path / "bare/tables").exists()


def test_an_existing_plate_keeps_its_version(out):
    zm.write_image(FLAT, out / "A/01/0", version="0.4")
    assert zm.write_plate({"A02": FLAT}, out).version == "0.4"
