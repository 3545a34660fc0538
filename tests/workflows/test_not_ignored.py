"""No option, attribute change or source metadata is silently ignored."""

import functools
import http.server
import io
import pickle
import threading

import numpy as np
import pytest
import xarray
import zarr

import zarramid as zm
from helpers import assert_same_bits, cli, edit_json, files, noise
from yokogawa import grid, make

PIXELS = noise((32, 32))
CHANGES = [
    lambda attrs: attrs.__setitem__("stain", "DAPI"),
    lambda attrs: attrs.update(count=10**30),
    lambda attrs: attrs.setdefault("new", None),
    lambda attrs: attrs["lab"]["people"].append("b"),
    lambda attrs: attrs["lab"].pop("room"),
    lambda attrs: attrs.setdefault("steps", []).append({"done": []}),
    lambda attrs: (attrs["lab"].setdefault("more", {}).update(a=[]), attrs["lab"]["more"]["a"].append(1)),
    lambda attrs: attrs.__delitem__("lab"),
]


def lab():
    return {"lab": {"room": 4, "people": ["a"]}}


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize("kind", ["image", "plate"])
def test_a_change_to_attrs_is_stored_or_refused(kind, version, out):
    write, source = (zm.write_image, PIXELS) if kind == "image" else (zm.write_plate, {"A01": PIXELS})
    write(source, out, attrs=lab(), version=version)
    reopen, expected = zm.open_image if kind == "image" else zm.open_plate, lab()
    for change in CHANGES:
        with pytest.raises(io.UnsupportedOperation, match=r"r\+"):
            change(reopen(out).attrs)
        change(reopen(out, "r+").attrs)
        change(expected)
        assert reopen(out).attrs == expected
        assert expected.items() <= zarr.open_group(out).attrs.asdict().items()
    assert zm.verify(out).ok


def test_attrs_that_cannot_be_stored_change_nothing(out):
    zm.write_image(PIXELS, out, attrs=lab())
    before = files(out)
    with zm.open_image(out, "r+") as image:
        attrs = image.attrs
        for key, value, error in [
            ("ome", {}, ValueError),
            ("multiscales", [], ValueError),
            ("a", object(), TypeError),
        ]:
            with pytest.raises(error):
                attrs[key] = value
        with pytest.raises(io.UnsupportedOperation):
            image.levels[0].attrs["a"] = 1
        for copy in (attrs.copy(), pickle.loads(pickle.dumps(attrs))):
            copy["a"] = copy["lab"]["room"] = 1
            assert type(copy) is type(copy["lab"]) is dict
        assert attrs == lab()
    assert files(out) == before


def test_attrs_survive_region_writes_and_other_handles(out):
    with zm.create_image(out, (0, 32, 32), "uint16", axes="tyx") as first, zm.open_image(out, "r+") as second:
        ours, theirs = first.attrs, second.attrs
        ours["a"], theirs["b"], theirs["a"] = 1, 2, 3
        ours["a"] = 1
        first.append(PIXELS)
        first[0, :4] = 4000
    assert zm.open_image(out).attrs == {"a": 1, "b": 2}


@pytest.mark.parametrize("name", ["x.ome.tif", "X.TIFF", "x.png", "x.h5", "x.npy", "x.nii.gz"])
def test_a_destination_named_like_another_format_is_refused(name, tmp_path):
    np.save(tmp_path / "in.npy", PIXELS)
    for write in (
        lambda dest: zm.write_image(PIXELS, dest),
        lambda dest: zm.write_array(PIXELS, dest),
        lambda dest: zm.write_plate({"A01": PIXELS}, dest),
        lambda dest: zm.create_image(dest, (4, 4), "uint8"),
        lambda dest: zm.create_mosaic(dest, "uint8"),
    ):
        with pytest.raises(ValueError, match=r"files are not written|only convert writes an OME-TIFF"):
            write(tmp_path / name)
    if name != "x.ome.tif":
        assert "image.ome.zarr" in cli("convert", "in.npy", name, cwd=tmp_path, code=2).stderr
    assert list(files(tmp_path)) == ["in.npy"]


def test_a_cluster_serves_no_old_pixels_after_a_region_write(client, out):
    reader, kept = zm.write_image(PIXELS, out, levels=2), []
    with zm.open_image(out, "r+") as image:
        for value in range(1, 6):
            image[...] = value
            kept += client.persist([reader.to_dask(), reader.to_dask(1), reader.to_xarray().data])
            assert {int(it.max().compute(scheduler=client)) for it in kept[-3:]} == {value}
    assert reader.to_dask().name == zm.open_image(out).to_dask().name


@pytest.mark.slow
@pytest.mark.parametrize("separator", "./")
def test_undeclared_keys_are_found_over_http_when_the_first_chunk_is_absent(separator, tmp_path, monkeypatch):
    pixels, keys = PIXELS.copy(), {"name": "v2", "separator": separator}
    pixels[:8] = 0
    zarr.create_array(tmp_path / "it", data=pixels, chunks=(8, 8), zarr_format=2, chunk_key_encoding=keys)
    edit_json(tmp_path / "it/.zarray", lambda it: it.pop("dimension_separator"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/it"
            assert_same_bits(zm.open_array(url)[...], pixels)
            assert zm.open_array(url).stats().max == pixels.max()
            assert_same_bits(zm.write_image(url, tmp_path / "copy")[...], pixels)
        finally:
            server.shutdown()


@pytest.mark.parametrize("cut", [{"z": slice(1, 2)}, {"y": [3]}, {"t": slice(1, 2), "x": slice(0, 8, 2)}])
def test_a_slice_of_an_xarray_keeps_its_spacing(cut, tmp_path, out):
    image = zm.write_image(noise((2, 3, 8, 8)), out, axes="tzyx", scale=(60, 2.5, 0.5, 0.5))
    part = zm.write_image(image.to_xarray().isel(cut), tmp_path / "part")
    assert part.scale == (60, 2.5, 0.5, 1 if "x" in cut else 0.5)


def test_uneven_coordinates_are_kept(out):
    array = xarray.DataArray(noise((3, 4, 4)), dims=("t", "y", "x"), coords={"t": [0, 1, 5]})
    with pytest.warns(match="not evenly spaced"):
        assert zm.write_image(array, out).attrs["coordinates"] == {"t": {"values": [0, 1, 5]}}


def test_a_field_that_another_would_hide_is_refused(tmp_path, out):
    folder = make(tmp_path / "in", grid(step=(0, 16)))
    with pytest.raises((ValueError, zm.FormatError), match="wholly under later fields of the well B03"):
        zm.write_plate(folder, out)
    assert not out.exists()


def test_stacks_with_different_spacings_need_a_scale(tmp_path, out):
    records = [it | {"Z": it["Z"] * it["Ch"]} for it in grid()]
    folder = make(tmp_path / "in", records)
    with pytest.raises((ValueError, zm.FormatError), match="scale"):
        zm.write_plate(folder, out)
    assert zm.write_plate(folder, out, scale={"z": 3}).wells["B/03"][0].scale == (1, 3, 0.5, 0.5)
