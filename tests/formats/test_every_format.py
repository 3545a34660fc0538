"""All microscope formats work in each front end, and damage is never taken for pixels."""

import json
import pickle
import re
import shutil
import warnings

import h5py
import numpy as np
import ome_types
import pytest
import tifffile
import zarr

import microscopes
import zarramid as zm
from dialects import write_lsm
from helpers import ROOT, assert_same_bits, cli, files, noise, running

PIXELS = noise((2, 3, 20, 40)) >> 4
CHUNKS = {"z": 1, "y": 16, "x": 16}


def write_czi(path):
    halves = [
        (PIXELS[c, z, :, x : x + 25], {"C": c, "Z": z, "X": x, "M": x})
        for c, z in np.ndindex(2, 3)
        for x in (0, 15)
    ]
    return microscopes.write_czi(path, halves, microscopes.czi_scaling(x=0.5, y=0.5), "zstd")


def write_bdv(path):
    with h5py.File(path.with_suffix(".h5"), "w") as file:
        file.update({f"t00000/s0{c}/0/cells": PIXELS[c].view("int16") for c in range(2)})
    return microscopes.write_bdv_xml(
        path, [({"channel": c}, 0) for c in range(2)], [0], path.with_suffix(".h5")
    )


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("raw", data=PIXELS, chunks=(1, 2, 16, 16), compression="gzip").attrs["axes"] = (
            "czyx"
        )
    return path


def write_n5(path):
    (path / "0/0/0").mkdir(parents=True)
    (path / "0/0/0/0").write_bytes(
        np.array([4, *PIXELS.shape[::-1]], ">u4").tobytes() + PIXELS.astype(">u2").tobytes()
    )
    layout = {"dimensions": PIXELS.shape[::-1], "blockSize": PIXELS.shape[::-1], "axes": list("xyzc")}
    (path / "attributes.json").write_text(
        json.dumps({"dataType": "uint16", "compression": {"type": "raw"}, **layout})
    )
    return path


WRITERS = {
    "czi": write_czi,
    "nd2": lambda path: microscopes.write_nd2(
        path, PIXELS.transpose(1, 2, 3, 0), [microscopes.nd2_depths(3)]
    ),
    "lif": lambda path: microscopes.write_lif(path, scan=microscopes.lif_image(PIXELS, "czyx")),
    "vsi": lambda path: microscopes.write_vsi(path, scan=PIXELS),
    "oir": lambda path: microscopes.write_oir(path, PIXELS),
    "oif": lambda path: microscopes.write_oif(path, PIXELS),
    "dv": lambda path: microscopes.write_deltavision(path, PIXELS[None]),
    "ims": lambda path: microscopes.write_imaris(path, PIXELS[None]),
    "xml": write_bdv,
    "h5": write_hdf5,
    "n5": write_n5,
    "lsm": lambda path: write_lsm(path, PIXELS.swapaxes(0, 1)[None, None]),
}


@pytest.fixture(params=WRITERS)
def source(request, tmp_path):
    (tmp_path / "in").mkdir()
    return WRITERS[request.param](tmp_path / "in" / f"scan.{request.param}")


def test_each_command_and_function_reads_it(source, tmp_path, out):
    assert json.loads(cli("info", source, "--json").stdout)["levels"][0]["shape"] == list(PIXELS.shape)
    assert str(PIXELS[1].sum()) in cli("stats", source, "--json").stdout
    cli("thumbnail", source, tmp_path / "a.png")
    assert_same_bits(pickle.loads(pickle.dumps(zm.open_image(source)))[...], PIXELS)
    assert_same_bits(zm.write_image(source, out, chunks=CHUNKS)[...], PIXELS)
    assert "finished already" in cli("convert", source, out, "--chunks", "z=1,y=16,x=16", "--resume").stderr
    cli("verify", out)
    assert ome_types.from_xml(out / "OME/METADATA.ome.xml", validate=True).images[0].pixels.size_z == 3
    assert list((out / "OME/original").iterdir()) and "OME" in zarr.open_group(out, mode="r")


@pytest.mark.slow
def test_dask_workers_read_it(source, out, client):
    assert_same_bits(zm.write_image(source, out, chunks=CHUNKS, scheduler=client)[...], PIXELS)
    assert list((out / "OME/original").iterdir())


@pytest.mark.slow
def test_it_is_read_from_a_bucket(source, bucket, out):
    bucket.put({f"in/{name}": data for name, data in files(source.parent).items()})
    assert_same_bits(zm.write_image(bucket / f"in/{source.name}", out, **bucket.options)[...], PIXELS)


def test_a_file_that_is_cut_short_is_refused_by_name(source, out):
    for victim in [path for path in source.parent.rglob("*") if path.is_file()]:
        whole = victim.read_bytes()
        for length in sorted(
            {0, 20, 600, *np.linspace(0, len(whole), 9, dtype=int)[:-1], len(whole) - 40}
            & set(range(len(whole)))
        ):
            victim.write_bytes(whole[:length])
            try:
                pixels = zm.open_image(source)[...]
            except zm.FormatError as error:
                assert "scan" in str(error)
            else:
                # What was cut off was padding, or metadata that isn't needed.
                assert_same_bits(pixels, PIXELS)
        victim.write_bytes(whole)


@pytest.mark.slow
def test_changed_bytes_never_cause_a_panic(source, capfd):
    random, victims = np.random.default_rng(0), [path for path in source.parent.rglob("*") if path.is_file()]
    for _ in range(150):
        whole = (victim := random.choice(victims)).read_bytes()
        changed = np.frombuffer(whole, "uint8").copy()
        changed[random.integers(-min(len(whole), 1500), min(len(whole), 1500), 4)] = random.choice(
            [0, 1, 127, 255], 4
        )
        victim.write_bytes(changed)
        try:
            with warnings.catch_warnings(action="ignore"):
                zm.open_image(source, series=0)[..., :50, :50]
        except (zm.FormatError, FileNotFoundError) as error:
            assert "scan" in str(error)
        victim.write_bytes(whole)
    assert "panicked" not in capfd.readouterr().err


def test_the_manual_lists_the_formats_that_the_command_does():
    table = (ROOT / "docs/reference/formats.md").read_text().split("\n\n")[2]
    rows = [[cell.strip() for cell in row.split("|")[1:-1]] for row in table.splitlines()[2:]]
    listed = {
        re.sub(r"\[|\].*", "", name): re.findall(r"`\.(\w+)`", extensions) for name, extensions, *_ in rows
    }
    assert listed == {it["name"]: it["extensions"] for it in json.loads(cli("formats", "--json").stdout)}


def test_the_sources_metadata_follows_the_pixels(tmp_path, out):
    czi, nd2, copy = write_czi(tmp_path / "a.czi"), WRITERS["nd2"](tmp_path / "a.nd2"), tmp_path / "copy.zarr"

    def own(image):
        pixels = ome_types.from_xml(image / "OME/METADATA.ome.xml").images[0].pixels
        return (
            sorted(path.name for path in image.glob("OME/original/*")),
            pixels.size_x,
            pixels.physical_size_x,
        )

    zm.write_image(zm.open_image(czi), out)
    assert own(out) == (["czi.xml"], 40, 0.5)
    zm.convert(out, copy, scale={"x": 3}, version="0.4")
    assert own(copy) == (["czi.xml"], 40, 3) and not list(copy.rglob("zarr.json"))
    zm.write_image(out, out, chunks=(1, 1, 8, 8), overwrite=True)
    assert own(out) == (["czi.xml"], 40, 0.5)
    zm.write_image(nd2, out, overwrite=True)
    assert own(out) == (["frames.json", "nd2.json"], 40, 0.25)
    zm.write_image(copy, out, overwrite=True)
    assert own(out) == (["czi.xml"], 40, 3)
    zm.write_image(PIXELS + 1, out, overwrite=True)
    assert own(out) == (["czi.xml"], 40, 3)
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, photometric="minisblack", metadata={"axes": "CZYX"})
    zm.write_image(tmp_path / "a.tif", out, overwrite=True)
    assert own(out)[0] == []
    zm.write_image(PIXELS[0, 0, :5, :5], out, overwrite=True)
    assert own(out) == ([], 5, None)


def test_an_ome_tiffs_own_xml_is_kept_and_a_plain_tiff_has_none(tmp_path, out):
    tifffile.imwrite(tmp_path / "a.ome.tif", PIXELS[0, 0], metadata={"Description": "mouse 7"})
    zm.convert(tmp_path / "a.ome.tif", out)
    assert ome_types.from_xml(out / "OME/original/description.xml").images[0].description == "mouse 7"
    shutil.rmtree(out)
    tifffile.imwrite(tmp_path / "a.tif", PIXELS[0, 0])
    zm.convert(tmp_path / "a.tif", out)
    assert not any(str(name).startswith("OME") for name in files(out))


@pytest.mark.slow
def test_single_files_are_read_from_a_web_server(tmp_path):
    (tmp_path / "in").mkdir()
    names = [
        WRITERS[kind](tmp_path / "in" / f"{kind}.{kind}").name
        for kind in WRITERS
        if kind not in ("vsi", "oif")
    ]
    with running("serve", tmp_path / "in") as url:
        for name in [*names, "h5.h5/raw"]:
            assert_same_bits(zm.open_image(f"{url.rstrip('/')}/{name}")[...], PIXELS)
