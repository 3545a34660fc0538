"""Tiles that are joined by their positions."""

import json
import pickle
import resource
import struct

import dask.array as da
import h5py
import numpy as np
import pytest
import tifffile
import xarray as xr

import zarramid as zm
from dialects import gray_tags, write_pages
from helpers import DTYPES, assert_same_bits, cli, files, message_of, noise
from microscopes import (
    czi_scaling,
    lif_image,
    lif_tiles,
    nd2_positions,
    write_bdv_xml,
    write_czi,
    write_lif,
    write_nd2,
)

SCENE = noise((2, 40, 50))
CORNERS = [(0, 0), (1, 20), (16, 2), (16, 20)]
TILES = [SCENE[:, y : y + 24, x : x + 30] for y, x in CORNERS]


def tile(pixels, corner, axes="czyx"):
    axes = axes[-pixels.ndim :]
    coordinates = {
        name: np.arange(n) + at
        for name, n, at in zip(axes[::-1], pixels.shape[::-1], corner[::-1], strict=False)
    }
    return xr.DataArray(pixels, coordinates, tuple(axes))


def expected(tiles, corners, blend="none"):
    """The definition, in numpy. `corners` are on the last axes, which are those of space."""
    corners = np.array(corners) - np.min(corners, axis=0)
    rank = corners.shape[1]
    shape = tiles[0].shape[:-rank] + tuple(
        np.max([c + it.shape[-rank:] for it, c in zip(tiles, corners, strict=True)], axis=0)
    )
    last, sums, weights = np.zeros(shape, tiles[0].dtype), np.zeros(shape), np.zeros(shape)
    for pixels, corner in zip(tiles, corners, strict=True):
        place, weight = (..., *map(slice, corner, corner + pixels.shape[-rank:])), 1
        for n in pixels.shape[-rank:]:
            weight = np.multiply.outer(weight, np.minimum(np.arange(n) + 1, n - np.arange(n)))
        last[place] = pixels
        sums[place] += weight * pixels.astype(float)
        weights[place] += weight
    return last if blend == "none" else np.rint(sums / np.maximum(weights, 1)).astype(last.dtype)


def write_tiles(folder, tiles=TILES, corners=CORNERS, unit="µm"):
    folder.mkdir()
    for number, (pixels, (y, x)) in enumerate(zip(tiles, corners, strict=True), 9):
        plane = {"PositionY": [y / 2 - 7] * len(pixels), "PositionX": [x / 2 + 100] * len(pixels)}
        plane |= {f"{key}Unit": [unit] * len(pixels) for key in plane if unit}
        metadata = {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Plane": plane}
        metadata["Channel"] = {"Name": ["DAPI", "GFP"][: len(pixels)]}
        tifffile.imwrite(folder / f"img_{number}.ome.tif", pixels, metadata=metadata, compression="zlib")
    return folder


@pytest.mark.filterwarnings("ignore:.*(wholly under|one spot|far from)")
@pytest.mark.parametrize("seed", range(24))
def test_random_tiles_give_the_definitions_pixels_and_each_block_is_computed_once(seed, out):
    random = np.random.default_rng(seed)
    rank, blend = random.integers(2, 4), ["none", "linear"][seed % 3 > 0]
    count = random.integers(2, 9)
    tiles = [noise((2, *random.integers(3, 20, rank)), seed=seed + at) * 600 for at in range(count)]
    corners = random.integers(-12, 12, (count, rank))
    calls = []

    def counted(number):
        def read(pixels, block):
            calls.append((number, block.number))
            return pixels

        source = tile(tiles[number], corners[number], "czyx" if rank == 3 else "cyx")
        return zm.map_blocks(read, source, blocks={"c": 1, "y": int(random.integers(4, 20))})

    fused = zm.fuse(map(counted, range(count)), blend=blend)
    options = {"chunks": int(random.integers(4, 30)), "threads": int(random.integers(1, 5))}
    image = zm.write_image(fused, out, **options)
    assert len(calls) == len(set(calls))
    wanted = expected(tiles, corners, blend)
    # numpy's own sums are rounded, so a half may go either way.
    np.testing.assert_allclose(image[...].astype(int), wanted, atol=blend == "linear", rtol=0)
    assert np.mean(image[...] == wanted) > 0.999
    assert_same_bits(fused[..., 2:9, 1::2], image[..., 2:9, 1::2])
    assert image.translation[1:] == tuple(corners.min(axis=0))
    for number, roi in enumerate(image.rois["FOV_ROI_table"].values()):
        assert [it.start for it in roi[1:]] == list(corners[number] - corners.min(axis=0))
        assert image[roi].shape == tiles[number].shape


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_equal_pixels_come_back_unchanged(dtype):
    bits = np.random.default_rng(0).integers(0, 256, (40, 50, np.dtype(dtype).itemsize), "uint8")
    scene = bits.view(dtype)[..., 0]
    tiles = [scene[y : y + 24, x : x + 30] for y, x in CORNERS]
    fused = zm.fuse(tiles, translations=CORNERS, blend="linear")
    assert_same_bits(fused[1:, 2:], scene[1:, 2:])


def test_a_blend_is_a_ramp_across_the_overlap():
    tiles = [np.full((3, 8), value, "float32") for value in (0, 10)]
    fused = zm.fuse(tiles, translations=[{"x": 0}, {"x": 4.4}], blend="linear")
    assert fused[1].tolist() == [0, 0, 0, 0, 2, 4, 6, 8, 10, 10, 10, 10]


def test_overlaps_beyond_the_budget_wait_on_disk(out):
    corners = [(y, x) for y in range(0, 600, 100) for x in range(0, 600, 100)]
    scene, calls = noise((1012, 1012), "uint64"), []

    def read(pixels):
        calls.append(1)
        return pixels

    tiles = [zm.map_blocks(read, scene[y : y + 512, x : x + 512], blocks=512) for y, x in corners]
    fused = zm.fuse(tiles, translations=corners, blend="linear")
    assert_same_bits(zm.write_image(fused, out, memory="24MiB", chunks=128, levels=1)[...], scene)
    assert len(calls) == len(corners)


@pytest.mark.parametrize("blend", ["none", "linear"])
def test_files_are_fused_alike_by_every_front_end(blend, tmp_path, out):
    tiles = [noise((2, 24, 30), seed=seed) for seed in range(4)]
    folder = write_tiles(tmp_path / "tiles", tiles)
    cli("convert", folder, out, "--fuse" if blend == "none" else "--fuse=linear")
    image = zm.open_image(out)
    assert_same_bits(image[...], expected(tiles, CORNERS, blend))
    assert (image.scale, image.translation) == ((1, 0.5, 0.5), (0, -7, 100))
    assert [channel.name for channel in image.channels] == ["DAPI", "GFP"] and zm.verify(out).ok
    zm.convert(sorted(folder.iterdir()), tmp_path / "listed.zarr", fuse=blend)
    lazy = zm.fuse(folder / "*.tif", blend=blend)
    assert (lazy.axes, lazy.scale, lazy.units, lazy.channels[1].name) == (
        "cyx",
        image.scale,
        image.units,
        "GFP",
    )
    zm.write_image(pickle.loads(pickle.dumps(lazy)), tmp_path / "lazy.zarr")
    assert files(tmp_path / "listed.zarr") == files(tmp_path / "lazy.zarr") == files(out)
    assert_same_bits(lazy.to_dask().compute(), image[...])
    assert "finished already" in cli("convert", folder, out, f"--fuse={blend}", "--resume").stderr
    other = {"none": "linear", "linear": "none"}[blend]
    assert "processed differently" in message_of(
        FileExistsError, zm.convert, folder, out, fuse=other, resume=True
    )


def test_a_cluster_writes_the_same_image(client, tmp_path, out):
    lazy = zm.fuse(write_tiles(tmp_path / "tiles"), blend="linear")
    zm.write_image(lazy, out, chunks=16, scheduler=client)
    assert files(out) == files(zm.write_image(lazy, tmp_path / "local.zarr", chunks=16).path)


def ome_series(path):
    with tifffile.TiffWriter(path, ome=True) as writer:
        for pixels, (y, x) in zip(TILES, CORNERS, strict=True):
            plane = {"PositionY": [y / 2] * 2, "PositionX": [x / 2] * 2}
            writer.write(
                pixels, metadata={"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Plane": plane}
            )
    return path


def micromanager(path):
    """Its camera is mirrored in x and turned by a quarter."""
    tags = [(51123, "s", 0, json.dumps({"PixelSizeAffine": "0.0;0.5;0.0;-0.5;0.0;0.0"}), False)]
    with tifffile.TiffWriter(path, ome=True) as writer:
        for pixels, (y, x) in zip(TILES, CORNERS, strict=True):
            plane = {"PositionX": [y / 2] * 2, "PositionY": [-x / 2] * 2}
            metadata = {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "Plane": plane}
            writer.write(pixels, metadata=metadata, extratags=tags)
    return path


def ndtiff(path):
    index, pages, data = b"", [], b""
    for position, (pixels, (y, x)) in enumerate(zip(TILES, CORNERS, strict=True)):
        for channel, plane in enumerate(pixels):
            at, text = (
                32 + len(data),
                json.dumps({"XPosition_um_Intended": x / 2, "YPosition_um_Intended": y / 2}),
            )
            data += plane.tobytes() + text.encode().ljust(100)
            pages.append(
                gray_tags(24, 30)
                | {
                    273: (4, [at]),
                    279: (4, [plane.nbytes]),
                    282: (5, [20000, 1], 1),
                    283: (5, [20000, 1], 1),
                    296: (3, [3]),
                }
            )
            for name in (json.dumps({"position": position, "channel": channel}), path.name):
                index += struct.pack("<I", len(name)) + name.encode()
            index += struct.pack("<8I", at, 30, 24, 1, 0, at + plane.nbytes, len(text), 0)
    write_pages(path, pages, directories_at=32 + len(data))
    with path.open("r+b") as file:
        file.seek(8)
        file.write(struct.pack("<I20x", 483729) + data)
    path.with_name("NDTiff.index").write_bytes(index)
    return path


def nd2(path, camera=None, signs=(1, 1)):
    named = {f"#{at}": (signs[0] * x / 4, signs[1] * y / 4) for at, (y, x) in enumerate(CORNERS)}
    return write_nd2(path, [it.transpose(1, 2, 0) for it in TILES], [nd2_positions(**named)], camera=camera)


def czi(path):
    tiles = [
        (TILES[m][c], {"M": m, "C": c, "Y": y, "X": x}) for m, (y, x) in enumerate(CORNERS) for c in range(2)
    ]
    return write_czi(path, tiles, czi_scaling(x=0.5, y=0.5), "zstd")


SCANS = {
    "scan.ome.tif": ome_series,
    "scan_MMStack.ome.tif": micromanager,
    "scan_NDTiffStack.tif": ndtiff,
    "scan.nd2": nd2,
    "turned.nd2": lambda path: nd2(path, (-1, 0, 0, -1), (-1, 1)),
    "scan.lif": lambda path: write_lif(
        path, scan=lif_image(np.stack(TILES), "mcyx", attachments=lif_tiles(CORNERS))
    ),
    "scan.czi": czi,
}


@pytest.mark.parametrize("name", SCANS)
def test_the_tiles_of_each_format_make_their_scene(name, tmp_path, out):
    path = SCANS[name](tmp_path / name)
    image = zm.convert(path, out, fuse="linear")
    assert_same_bits(image[...], expected(TILES, CORNERS))
    assert len(image.rois["FOV_ROI_table"]) == 4
    assert_same_bits(zm.fuse(path)[...], image[...])


def test_bigdataviewers_tiles_are_fused_unless_they_are_rotated(tmp_path, out):
    scene = noise((3, 6, 20))
    with h5py.File(tmp_path / "data.h5", "w") as file:
        for number in range(2):
            file[f"t00000/s{number:02}/0/cells"] = scene[..., 8 * number : 8 * number + 12]
    path = write_bdv_xml(
        tmp_path / "data.xml", [({"tile": at}, 8 * at) for at in range(2)], [0], tmp_path / "data.h5"
    )
    assert_same_bits(zm.convert(path, out, fuse="linear")[...], scene)
    path.write_text(path.read_text().replace("1 0 0 8 0 1 0", "0 1 0 8 -1 0 0"))
    assert "BigStitcher" in message_of(zm.FormatError, zm.fuse, path)


def test_each_tile_is_corrected_before_it_is_blended(tmp_path, out):
    flat = np.tile(np.array([1, 2], "uint16"), (24, 15))
    folder = write_tiles(tmp_path / "tiles", [it * flat for it in TILES])
    flats = {"DAPI": flat, "GFP": flat}
    assert_same_bits(
        zm.convert(folder, out, fuse="linear", flatfield=flats)[...], 2 * expected(TILES, CORNERS)
    )
    raw = zm.convert(folder, tmp_path / "raw.zarr", fuse="linear")
    assert "blended" in message_of(ValueError, zm.correct_illumination, raw, flats, in_place=True)
    raw = zm.convert(folder, tmp_path / "covered.zarr", fuse=True)
    zm.correct_illumination(raw, flats, in_place=True)
    assert_same_bits(raw[...], 2 * expected(TILES, CORNERS))


def test_more_files_than_may_be_open_are_fused(tmp_path, out):
    corners = [(0, 3 * number) for number in range(150)]
    folder = write_tiles(tmp_path / "tiles", [noise((2, 6, 6))] * 150, corners)
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    cli(
        "convert",
        folder,
        out,
        "--fuse",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (100, limit)),
    )
    assert zm.open_image(out).shape == (2, 6, 453)


@pytest.mark.parametrize(
    ("other", "problem"),
    [
        (tile(noise((8, 8), "uint8"), (0, 4)), "pixels of"),
        (tile(noise((2, 8, 8)), (0, 0, 4)), "the axes"),
        (xr.DataArray(noise((8, 8)), {"y": np.arange(8.0) * 2, "x": np.arange(8.0)}), "in y the pixel size"),
        (tile(noise((8, 8)), (0, 0)), "one spot"),
        (tile(noise((8, 8)), (10**5, 10**5)), "too far apart"),
        (noise((2, 8, 8)), "needs pixels on the axes y and x"),
    ],
)
def test_tiles_that_do_not_fit_together_are_refused(other, problem):
    assert problem in message_of(ValueError, zm.fuse, [tile(noise((8, 8)), (0, 0)), other])


def test_wrong_arguments_are_refused():
    tiles = [noise((8, 8))] * 2
    assert "no tiles" in message_of(ValueError, zm.fuse, [])
    assert "list of tiles" in message_of(TypeError, zm.fuse, tiles[0])
    assert "1 translations for 2" in message_of(ValueError, zm.fuse, tiles, translations=[0])
    assert "can't lie at" in message_of(ValueError, zm.fuse, tiles, translations=[0, np.nan])
    assert "none or linear" in message_of(ValueError, zm.fuse, tiles, translations=[0, 1], blend="max")
    masks = [it > 50 for it in tiles]
    assert "can't be blended" in message_of(ValueError, zm.fuse, masks, translations=[0, 1], blend="linear")
    assert "fuse is True" in message_of(TypeError, zm.convert, "a.tif", "b.zarr", fuse=1)


@pytest.mark.parametrize("chunks", [(7, 9), ((5, 19), (20, 3, 7))])
def test_each_block_of_a_dask_tile_is_computed_once(chunks, out):
    calls = []
    count = lambda block: calls.append(1) or block  # noqa: E731
    tiles = [da.from_array(it[0], chunks).map_blocks(count, meta=SCENE[0, :0, :0]) for it in TILES]
    zm.write_image(zm.fuse(tiles, translations=CORNERS, blend="linear", fill_value=9), out, chunks=8)
    assert len(calls) == sum(it.npartitions for it in tiles)
    assert zm.open_image(out)[0, -1] == 9


def test_convert_refuses_tiles_at_one_spot(tmp_path, out):
    folder = write_tiles(tmp_path / "tiles", TILES[:3], [(0, 0), (0, 20), (0, 20)])
    assert "one spot" in message_of(ValueError, zm.convert, folder, out, fuse="linear") and not out.exists()
    with pytest.warns(UserWarning, match="one spot"):
        zm.write_image(zm.fuse(folder, blend="linear"), out)


def test_a_given_pixel_size_decides_where_the_tiles_lie(tmp_path, out):
    folder = write_tiles(tmp_path / "tiles")
    assert "axes" in message_of(ValueError, zm.convert, folder, out, fuse=True, axes="zyx")
    image = zm.convert(folder, out, fuse=True, scale={"y": 0.25, "x": 0.25}, fill_value=0)
    assert_same_bits(image[...], expected(TILES, 2 * np.array(CORNERS)))


def test_stored_tiles_in_a_folder_are_fused_with_a_window_for_all(tmp_path, out):
    for number, (pixels, corner) in enumerate(zip(TILES, CORNERS, strict=True)):
        channels = [zm.Channel(name, window=(number, 10 + number)) for name in "ab"]
        zm.write_image(tile(pixels, corner, "cyx"), tmp_path / f"tiles/{number}.ome.zarr", channels=channels)
    image = zm.convert(tmp_path / "tiles", out, fuse=True)
    assert_same_bits(image[...], expected(TILES, CORNERS))
    assert image.channels[0].window == (0, 13)
    with pytest.warns(UserWarning, match="nothing to fuse"):
        zm.convert(tmp_path / "tiles/0.ome.zarr", tmp_path / "one.zarr", fuse=True)
