"""`select`, `project`, `concat` and `relabel`: their pixels, their meaning, and what follows them."""

import numpy as np
import pytest
import tifffile
import zarr

import zarramid as zm
from helpers import (
    assert_same_bits,
    cli,
    coordinates,
    files,
    looks,
    message_of,
    noise,
    write_table,
)
from yokogawa import grid, make

PIXELS = noise((2, 3, 6, 40, 50))
IDS = noise((2, 6, 40, 50), "uint32", 1)
CHANNELS = [
    zm.Channel("DAPI", "blue", (1, 50)),
    zm.Channel("GFP", "green", (2, 60)),
    zm.Channel("488", "red"),
]


@pytest.fixture
def image(tmp_path):
    path = tmp_path / "in.zarr"
    geometry = {
        "scale": (5, 1, 2, 0.5, 0.25),
        "translation": (0, 0, 1, 10, 20),
        "units": {"t": "s", "z": "um", "y": "um", "x": "um"},
    }
    image = zm.write_image(
        PIXELS,
        path,
        channels=CHANNELS,
        levels=2,
        factors={"y": 2, "x": 2},
        chunks=(1, 1, 2, 16, 16),
        labels={"ids": IDS},
        **geometry,
    )
    write_table(path, "fields", {"left": (0, 0, 20, 5), "right": (5, 7.5, 10, 5)})
    return image


def test_a_selection_keeps_its_place_and_its_channels(image, out):
    part = zm.select(image, t=-1, c=["GFP", 0], z=slice(1, None, 2), y=slice(4, -4), x=slice(None, 99, 3))
    assert (part.axes, part.scale, part.translation) == ("czyx", (1, 4, 0.5, 0.75), (0, 3, 12, 20))
    written = zm.write_image(part, out)
    np.testing.assert_array_equal(written[...], PIXELS[-1, [1, 0], 1::2, 4:-4, ::3])
    assert looks(written) == [looks(image)[1], looks(image)[0]]
    assert coordinates(written) == coordinates(part)
    assert looks(zm.select(part, c="DAPI")) == looks(image)[:1]


def test_uneven_indices_have_no_spacing(image, out):
    assert zm.select(image, z=[1, 3, 5]).scale[2] == 4
    with pytest.warns(UserWarning, match="not evenly spaced"):
        written = zm.write_image(zm.select(image, z=np.array([4, 0, 1])), out)
    assert (written.scale[2], written.units[2]) == (1, None)
    np.testing.assert_array_equal(written.labels["ids"][...], IDS[:, [4, 0, 1]])


def test_a_selection_reads_only_its_chunks(image, out):
    needed = {f"0/c/1/2/{z}/1/{x}" for z in (0, 2) for x in (0, 3)}
    for name in files(image.path):
        if name.startswith("0/c/") and name not in needed:
            (out.parent / "in.zarr" / name).write_bytes(b"damaged")
    part = zm.select(image, t=1, c=2, z=slice(0, None, 5), y=slice(17, 30), x=slice(1, None, 48))
    np.testing.assert_array_equal(zm.write_image(part, out)[...], PIXELS[1, 2, ::5, 17:30, 1::48])
    projected = zm.select(zm.project(zm.select(image, z=[0, 5])), t=1, c=2, y=slice(17, 30), x=[1, 49])
    np.testing.assert_array_equal(projected[...], part[...].max(0))


def test_a_level_and_a_region(image, out):
    part = zm.select(image, level=1, roi=("fields", "right"), t=0)
    np.testing.assert_array_equal(part[...], image.levels[1][0, :, :, 5:15, 15:25])
    assert (part.scale[-2:], part.translation[-2:], looks(part)) == ((1, 0.5), (15.25, 27.625), looks(image))
    labels = zm.write_image(part, out).labels["ids"]
    np.testing.assert_array_equal(labels[...], IDS[0, :, 10:30, 30:50])
    assert (labels.scale[-2:], labels.translation[-2:]) == ((0.5, 0.25), (15, 27.5))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"z": 6}, ValueError, "no index 6. Give one from 0 to 5"),
        ({"c": "RFP"}, ValueError, r'no channel "RFP", only \["DAPI"'),
        ({"z": "top"}, ValueError, "not an index of z"),
        ({"y": slice(40, 50)}, ValueError, "holds none of its 40"),
        ({"y": slice(None, None, -1)}, ValueError, "step of y can't be -1"),
        ({"c": []}, ValueError, "empty"),
        ({"z": 1.5}, TypeError, "z can't be 1.5"),
        ({"z": [True, False]}, TypeError, "z can't be"),
        ({"w": 0}, ValueError, "not an axis"),
        ({"level": 2}, ValueError, "no level 2"),
        ({"roi": ("fields", "top")}, ValueError, r'no region "top".*"left"'),
        ({"roi": "left"}, TypeError, "a table and a region"),
    ],
)
def test_an_impossible_selection_is_refused(options, error, message, image):
    with pytest.raises(error, match=message):
        zm.select(image, **options)


def test_an_array_needs_names_for_its_axes():
    assert 'axes="zyx"' in message_of(ValueError, zm.project, PIXELS[0, 0])
    assert zm.select(PIXELS[0, 0], axes="zyx", z=1).axes == "yx"
    assert "no axis z" in message_of(ValueError, zm.project, PIXELS[0, 0, 0])


@pytest.mark.parametrize("scheduler", [None, "synchronous", "distributed"])
def test_labels_and_regions_follow_a_crop(scheduler, image, out, request):
    zm.write_labels(IDS[..., ::2, ::2], image, "coarse")
    part = zm.select(image, t=1, y=slice(5, 25), x=slice(25, None))
    written = zm.write_image(
        part, out, scheduler=request.getfixturevalue("client") if scheduler == "distributed" else scheduler
    )
    np.testing.assert_array_equal(written.labels["ids"][...], IDS[1, :, 5:25, 25:])
    assert written.labels["ids"].translation == written.translation[1:]
    np.testing.assert_array_equal(written.labels["coarse"][...], IDS[1, :, 4:26:2, 24::2])
    assert written.labels["coarse"].translation[1:] == (12.25, 26.125)
    assert dict(written.rois) == {"fields": {"right": np.s_[0:3, 0:6, 5:20, 5:25]}}
    assert zm.verify(out).ok


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["anndata", "csv", "json"])
def test_ngio_reads_the_cropped_tables(backend, tmp_path, out):
    import ngio

    ids = np.zeros((40, 50), "uint32")
    ids[2:8, 3:9], ids[20:30, 20:45] = 3, 8
    image = zm.write_image(PIXELS[0, 0, 0], tmp_path / "in", scale=0.325, units="um", labels={"ids": ids})
    theirs = ngio.open_ome_zarr_container(image.path)
    theirs.add_table("objects", theirs.build_masking_roi_table("ids"), backend=backend)
    zm.write_image(zm.select(image, y=slice(10, 25), x=slice(11, None)), out)
    theirs = ngio.open_ome_zarr_container(out)
    table = theirs.get_table("objects")
    assert ([roi.label for roi in table.rois()], table.reference_label) == ([8], "ids")
    np.testing.assert_array_equal(
        theirs.get_label("ids").get_roi_as_numpy(table.get_label(8)), np.full((5, 25), 8)
    )


def test_what_cannot_follow_is_named_and_never_overwritten(image, out):
    features = out.parent / "in.zarr/tables/features"
    features.mkdir()
    (features / "table.csv").write_text("label,area\n1,5\n")
    with pytest.warns(UserWarning, match=r'\["labels/ids", "tables/features"\] don\'t apply'):
        written = zm.write_image(zm.project(image), out)
    assert (list(written.labels), list(written.tables)) == ([], ["fields"])
    assert written.rois["fields"]["right"] == np.s_[0:2, 0:3, 10:30, 30:50]
    assert sorted(zm.write_image(zm.select(image, c=0), out.parent / "one").tables) == ["features", "fields"]

    before = files(image.path)
    in_place = ["convert", image.path, image.path, "--project", "z", "--overwrite", "--resume=flat"]
    assert "its labels/ids would stay" in cli(*in_place, code=2).stderr
    assert files(image.path) == before
    cli("remove", image.path, "--labels", "ids")
    cli("remove", image.path, "--table", "features")
    for _ in range(2):
        cli(*in_place)
        np.testing.assert_array_equal(zm.open_image(image.path)[...], PIXELS.max(2))


def test_a_table_goes_with_the_labels_that_it_describes(image, out):
    zarr.create_group(f"{image.path}/tables/fields", attributes={"region": {"path": "../labels/ids"}})
    with pytest.warns(UserWarning, match="tables/fields"):
        assert not zm.write_image(zm.project(image), out).tables


def test_a_part_of_an_image_that_has_since_moved_is_refused(image, out):
    part = zm.select(image, y=slice(5, 25))
    zm.open_image(image.path, "r+").update(scale={"y": 2})
    assert "Select it again" in message_of(ValueError, zm.write_image, part, out)


def test_labels_with_coordinates_of_their_own_follow_a_new_pixel_size(image, out):
    zm.write_labels(IDS[..., ::2, ::2], image, "coarse")
    part = zm.write_image(zm.select(image, y=slice(5, 25)), out, scale={"y": 1})
    coarse = part.labels["coarse"]
    assert (coarse.scale[2], coarse.translation[2] - part.translation[3]) == (2, -0.5)


def test_convert_selects_for_a_zip_file_and_never_drops_a_flat_field(image, tmp_path, out):
    zm.convert(image.path, tmp_path / "out.ozx", select="t=1")
    np.testing.assert_array_equal(zm.open_image(tmp_path / "out.ozx")[...], PIXELS[1])
    flat = {"GFP": 1 + noise((40, 50), "float32")}
    assert "level 0" in message_of(ValueError, zm.convert, image.path, out, select="level=1", flatfield=flat)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int16", "uint32", "int64", "uint64", "float16", "float32", "float64"]
)
@pytest.mark.parametrize("method", ["max", "min", "mean"])
def test_a_projection_is_a_pyramid_step_over_the_whole_axis(method, dtype, out):
    generator = np.random.default_rng(0)
    pixels = generator.bytes(6 * 9 * 70 * np.dtype(dtype).itemsize)
    pixels = (
        np.frombuffer(pixels, dtype).reshape(6, 9, 70)
        if dtype != "bool"
        else generator.random((6, 9, 70)) > 0.5
    )
    image = zm.write_image(
        pixels, out, axes="zyx", levels=2, factors=(6, 1, 1), method=method, chunks=(4, 4, 32)
    )
    assert_same_bits(zm.project(image, "z", method)[...], image.levels[1][0])


@pytest.mark.parametrize(
    ("dtype", "count", "result"),
    [
        ("bool", 255, "uint8"),
        ("uint8", 257, "uint16"),
        ("uint8", 258, "uint32"),
        ("int16", 2, "int32"),
        ("uint32", 3, "uint64"),
        ("float32", 3, "float64"),
    ],
)
def test_a_sum_has_a_type_that_holds_it(dtype, count, result):
    pixels = np.full((4, 5, count), {"bool": 1, "float32": 3e38}.get(dtype) or np.iinfo(dtype).max, dtype)
    assert_same_bits(zm.project(zm.select(pixels, axes="yxc"), "c", "sum")[...], pixels.sum(-1, dtype=result))


def test_a_sum_that_no_type_holds_is_an_error(image):
    huge = zm.select(np.full((2, 3, 3), 2**63, "uint64"), axes="zyx")
    assert "too large for uint64" in message_of(TypeError, zm.project(huge, "z", "sum").__getitem__, ...)
    assert "max or min" in message_of(TypeError, zm.project, image.labels["ids"], "z", "mean")
    assert "max, min, mean or sum" in message_of(ValueError, zm.project, image, "z", "median")


def test_a_deep_projection_on_a_cluster_takes_one_slab_after_another(client, tmp_path, out):
    pixels = noise((20, 1024, 1024), "float32") / 7
    image = zm.write_image(
        pixels, tmp_path / "in", axes="zyx", levels=1, chunks=(1, 1024, 1024), codec="none"
    )
    written = zm.write_image(zm.project(image, "z", "sum"), out, levels=1, scheduler=client)
    assert_same_bits(written[...], pixels.sum(0, dtype="float64"))


def test_concat_makes_a_missing_axis_and_keeps_the_channels(image, out):
    joined = zm.concat([zm.select(image, c="GFP"), PIXELS[:, 0] + 1, zm.select(image, c=[0])], "c")
    assert (joined.axes, coordinates(joined)) == ("tczyx", coordinates(image))
    assert [channel.name for channel in joined.channels] == ["GFP", None, "DAPI"]
    np.testing.assert_array_equal(
        zm.write_image(joined, out)[...], np.stack([PIXELS[:, 1], PIXELS[:, 0] + 1, PIXELS[:, 0]], 1)
    )
    halves = zm.concat([zm.select(image, x=slice(3, 20)), zm.select(image, x=slice(20, None))], "x")
    assert (halves.translation[-1], looks(halves)) == (20.75, looks(image))
    np.testing.assert_array_equal(halves[...], PIXELS[..., 3:])


@pytest.mark.parametrize(
    ("part", "difference"),
    [
        ({"y": slice(0, 20)}, r"the shape \[2, 3, 6, 20, 25\], but .* has \[2, 3, 6, 40, 25\]"),
        ({"z": 0}, 'the axes "tcyx", but .* has "tczyx"'),
        ({"x": slice(None, None, 2)}, 'in x the pixel size "0.5 micrometer", but .* has "0.25 micrometer"'),
        ({"x": slice(25, None)}, "in x the translation 26.25, but .* has 20"),
    ],
)
def test_sources_that_do_not_fit_are_refused_with_the_difference(part, difference, image):
    first, other = zm.select(image, x=slice(25)), zm.select(image, **{"x": slice(25), **part})
    with pytest.raises(ValueError, match=difference):
        zm.concat([first, other], "t")
    with pytest.raises(ValueError, match=difference):
        zm.map_blocks(np.add, first, other)


def test_concat_needs_one_type_and_the_same_channels(image):
    assert 'pixels of "uint8"' in message_of(ValueError, zm.concat, [image, PIXELS.astype("uint8")], "t")
    parts = [zm.select(image, c=channel) for channel in (0, 1)]
    assert 'the channels ["GFP"]' in message_of(ValueError, zm.concat, parts, "t")
    assert "no sources" in message_of(ValueError, zm.concat, [], "t")


def test_a_function_of_several_sources(image, out):
    def masked(pixels, ids, block):
        np.testing.assert_array_equal(ids, IDS[block.outer])
        return pixels * (ids > 50)

    result = zm.map_blocks(masked, zm.select(image, c="GFP"), image.labels["ids"], blocks=20, halo=2)
    np.testing.assert_array_equal(zm.write_image(result, out)[...], PIXELS[:, 1] * (IDS > 50))
    assert (zm.open_image(out).channels[0].name, list(zm.open_image(out).labels)) == ("GFP", [])


def test_relabel_drops_merges_and_widens(image):
    ids = zm.write_labels(
        IDS.astype("uint8"), image, "small", colors={1: (1, 1, 1, 1), 2: (2, 2, 2, 2), 4: (4, 4, 4, 4)}
    )
    mapping = {1: 300, 2: 7, np.uint8(3): np.int64(7), 10**15: 1}
    new = zm.write_labels(zm.relabel(ids, mapping), image, "new")
    assert_same_bits(new[...], np.select([IDS == 1, IDS == 2, IDS == 3], [300, 7, 7]).astype("uint16"))
    assert zarr.open(new.path).attrs["ome"]["image-label"]["colors"] == [
        {"label-value": 300, "rgba": [1] * 4}
    ]
    assert_same_bits(
        zm.relabel(np.array([[2**63 + 1, 2**63]], "uint64"), {2**63 + 1: 5})[...],
        np.array([[5, 0]], "uint64"),
    )
    assert "can't become -1" in message_of(ValueError, zm.relabel, ids, {1: -1})
    assert "an int for each" in message_of(TypeError, zm.relabel, ids, {1.5: 1})


def test_a_finished_write_of_another_part_is_not_taken_for_this_one(image, out):
    zm.write_image(zm.project(zm.select(image.levels[0], t=0)), out, resume=True)
    for other in [
        zm.project(zm.select(image.levels[0], t=1)),
        zm.project(zm.select(image.levels[0], t=0), "z", "min"),
    ]:
        with pytest.raises(FileExistsError):
            zm.write_image(other, out, resume=True)


def test_a_corrected_channel_stays_known_as_corrected(image, tmp_path, out):
    flat = {"GFP": 1 + noise((40, 50), "float32")}
    zm.convert(image.path, tmp_path / "even", flatfield=flat, children="drop")
    parts = [zm.select(tmp_path / "even", c=channel) for channel in ("488", "GFP", "GFP")]
    written = zm.write_image(zm.select(zm.concat(parts, "c"), c=[2, 0]), out)
    assert [entry["channel"] for entry in written.attrs["zarramid"]["illumination"]] == [0]


@pytest.mark.parametrize("text", ["t=1,c=GFP,DAPI,z=1:5,x=::2", " T = 1 , c=1, 0 ,z=-5:-1:,X=0::2,"])
def test_convert_selects_and_projects(text, image, tmp_path, out):
    assert "labels/ids" in cli("convert", image.path, out, "--select", text, "--project", "z:mean").stderr
    with pytest.warns(UserWarning, match="left out"):
        part = zm.select(image, t=1, c=["GFP", "DAPI"], z=slice(1, 5), x=slice(None, None, 2))
        zm.write_image(zm.project(part, "z", "mean"), tmp_path / "python")
    assert files(out) == files(tmp_path / "python")


def test_the_options_of_convert_describe_the_whole_source(tmp_path, out):
    np.save(tmp_path / "in.npy", PIXELS[0].transpose(1, 2, 3, 0))
    tifffile.imwrite(tmp_path / "mask.tif", IDS[0])
    options = {"axes": "zyxc", "channels": ["a", "b", "c"], "scale": {"z": 2, "y": 0.5, "x": 0.5}}
    select = {"c": "b", "y": slice(10, None, 2)}
    written = zm.convert(
        tmp_path / "in.npy", out, select=select, labels={"ids": tmp_path / "mask.tif"}, **options
    )
    assert (written.scale, written.translation, written.channels[0].name) == ((2, 1, 0.5), (0, 5, 0), "b")
    np.testing.assert_array_equal(written[...], PIXELS[0, 1, :, 10::2])
    np.testing.assert_array_equal(written.labels["ids"][...], IDS[0, :, 10::2])
    zm.convert(tmp_path / "in.npy", tmp_path / "out.ome.tif", select="c=b", project="z", **options)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.ome.tif"), PIXELS[0, 1].max(0))


def test_a_typed_number_may_be_a_channels_name(image, out):
    assert zm.convert(image.path, out, select="c=488").channels[0].name == "488"
    zm.write_image(PIXELS[0, :, 0], out.parent / "numbered", axes="cyx", channels=["1", "2", "3"])
    assert (
        "both the name"
        in cli("convert", out.parent / "numbered", out.parent / "x", "--select", "c=1", code=2).stderr
    )
    assert "names no axis" in cli("convert", image.path, out.parent / "x", "--select", "2:10", code=2).stderr


def double(pixels):
    return pixels * 2


@pytest.mark.parametrize("scheduler", [None, "distributed"])
def test_a_plate_gives_a_plate(scheduler, tmp_path, out, request):
    plate = zm.write_plate(make(tmp_path / "in", grid([(2, 3), (2, 4)])), tmp_path / "plate", name="screen")
    first = zm.project(zm.select(plate, c=0, x=slice(3, None)))
    both = zm.concat([first, zm.map_blocks(double, first, blocks="FOV_ROI_table")], "c")
    written = zm.write_plate(both, out, scheduler=scheduler and request.getfixturevalue("client"))
    assert (written.name, list(written.wells), written.rows) == ("screen", list(plate.wells), plate.rows)
    for well, (source,) in plate.wells.items():
        expected = source[0, :, :, 3:].max(0)
        np.testing.assert_array_equal(written.wells[well][0][...], [expected, expected * 2])
        np.testing.assert_array_equal(both.wells[well][0][...], [expected, expected * 2])
    assert zm.verify(out).ok


def test_convert_projects_a_microscopes_plate_with_its_fields(tmp_path, out):
    folder = make(tmp_path / "in", grid([(2, 3), (2, 4)]))
    cli("convert", folder, out, "--select", "x=3:", "--project", "z")
    plate = zm.write_plate(folder, tmp_path / "plate")
    zm.write_plate(zm.project(zm.select(plate, x=slice(3, None))), tmp_path / "python")
    for well, (ours,) in zm.open_plate(out).wells.items():
        theirs = zm.open_image(tmp_path / "python" / well / "0")
        np.testing.assert_array_equal(ours[...], plate.wells[well][0][..., 3:].max(1))
        assert (dict(ours.rois), ours.attrs) == (dict(theirs.rois), theirs.attrs)
        assert len(ours.rois["FOV_ROI_table"]) > 1
