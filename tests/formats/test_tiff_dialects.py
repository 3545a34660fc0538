"""TIFFs as instruments write them, compared with tifffile."""

import struct

import imagecodecs
import numpy as np
import pytest
import tifffile

import zarramid as zm
from dialects import GRAY, RGB, metaseries_description, write_lsm, write_ndpi, write_stk
from helpers import assert_same_bits, cli, coordinates, looks, message_of, noise, ome

PLANE = noise((16, 24))
COLORS = noise((48, 64, 3), "uint8")
SMOOTH = (np.indices((48, 64, 3)).sum(axis=0) * 2).astype("uint8")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def pixel_size(path):
    return {
        axis: scale
        for axis, (scale, _, unit) in coordinates(zm.open_image(path)).items()
        if unit == "micrometer"
    }


def square(size):
    return {"y": size, "x": size}


def assert_refused_unless_lenient(path, out, problem):
    message = cli("convert", path, out, code=1).stderr
    assert problem in message and "--lenient" in message and path.name in message and not out.exists()
    cli("convert", path, out, "--lenient")
    return zm.open_image(out)


@pytest.mark.parametrize(
    "options", [{}, {"compressed": True}, {"gap": 900 << 20}, {"compressed": True, "gap": 900 << 20}]
)
def test_lsm_has_its_positions_times_and_channels_at_any_size(options, tmp_path, out):
    pixels = noise((2, 3, 2, 2, 6, 8))
    path = write_lsm(tmp_path / "a.lsm", pixels, **options)
    assert_same_bits(tifffile.imread(path), pixels)
    images = zm.convert(path, out)
    assert_same_bits(np.stack([image[...] for image in images]), pixels.swapaxes(2, 3))
    assert [look[:2] for look in looks(images[1])] == [("Ch-1", "FF0000"), ("Ch-2", "00FFFF")]
    assert coordinates(images[1]) == {
        "t": (3, 0, "second"),
        "z": (1.5, 0, "micrometer"),
        "y": (0.2, 2000, "micrometer"),
        "x": (0.2, 1000, "micrometer"),
    }


def test_the_rows_of_an_lsm_xz_scan_are_z(tmp_path):
    pixels = noise((1, 3, 1, 2, 6, 8))
    image = zm.open_image(write_lsm(tmp_path / "a.lsm", pixels, scan_type=4))
    assert dict(zip(image.axes, image.shape, strict=True)) == {"t": 3, "c": 2, "z": 6, "y": 1, "x": 8}
    assert_same_bits(image[...].squeeze(), tifffile.imread(tmp_path / "a.lsm"))


@pytest.mark.parametrize("offset", [16, 5 << 30])
def test_ndpi_is_read_by_its_restart_intervals_with_its_focal_planes_in_order(offset, tmp_path, out):
    path = write_ndpi(tmp_path / "a.ndpi", {0: SMOOTH, -2000: SMOOTH // 2}, offset)
    with tifffile.TiffFile(path) as tiff:
        expected = np.stack([tiff.pages[2].asarray(), tiff.pages[0].asarray()]).transpose(3, 0, 1, 2)
    image = zm.convert(path, out)
    assert (
        np.abs(image[...] - expected.astype(int)).max() <= 2
        and np.abs(expected[0, 1] - SMOOTH[..., 0].astype(int)).max() < 9
    )
    assert (image.axes, image.scale, image.translation[1]) == ("czyx", (1, 2, 0.5, 0.5), -2)


def test_svs_has_focal_planes_and_skipped_tiles_but_no_thumbnail(path):
    with tifffile.TiffWriter(path) as tiff:
        for pixels, text, tile in [
            (COLORS, "OffsetZ = 0", (16, 16)),
            (SMOOTH, "", None),
            (COLORS // 2, "OffsetZ = 1.5", (16, 16)),
        ]:
            tiff.write(pixels, tile=tile, description=f"Aperio Image Library|MPP = 0,5|{text}", **RGB)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        counts = tiff.pages[0].tags["TileByteCounts"]
        counts.overwrite((0, *counts.value[1:]))
    image, expected = zm.open_image(path), np.stack([COLORS, COLORS // 2])
    expected[0, :16, :16] = 0
    assert_same_bits(image[...], expected.transpose(3, 0, 1, 2))
    assert image.scale == (1, 1.5, 0.5, 0.5)


def test_qptiff_pages_are_channels(path):
    with tifffile.TiffWriter(path) as tiff:
        for kind, name, step in [
            ("FullResolution", "DAPI", 1),
            ("FullResolution", "CD8", 1),
            ("ReducedResolution", "DAPI", 2),
        ]:
            body = f"<ImageType>{kind}</ImageType><Name>{name}</Name><Color>0,0,255</Color>"
            text = f"<PerkinElmer-QPI-ImageDescription>{body}</PerkinElmer-QPI-ImageDescription>"
            tiff.write(
                PLANE[::step, ::step] + len(name),
                description=text,
                software="PerkinElmer-QPI",
                resolution=(2e4, 2e4),
                resolutionunit=3,
                **GRAY,
            )
    image = zm.open_image(path)
    assert_same_bits(image[...], tifffile.imread(path))
    assert (image.axes, image.scale, looks(image)) == (
        "cyx",
        (1, 0.5, 0.5),
        [("DAPI", "0000FF", None), ("CD8", "0000FF", None)],
    )


def test_scn_regions_are_series_and_the_overview_is_not(path, out):
    def image(name, page, width):
        view = f'<view sizeX="{width}" sizeY="{width * 2 // 3}" offsetX="{1000 * page}" offsetY="0"/>'
        return (
            f'<image name="{name}"><pixels><dimension sizeX="24" '
            f'sizeY="16" r="0" ifd="{page}"/></pixels>{view}</image>'
        )

    images = image("all", 0, 90000) + image("left", 1, 12000) + image("right", 2, 6000)
    text = f'<scn><collection sizeX="90000" sizeY="60000">{images}</collection></scn>'
    tifffile.imwrite(path, np.stack([PLANE, PLANE + 1, PLANE + 2]), description=text, **GRAY)
    left, right = zm.convert(path, out)
    assert_same_bits(right[...], PLANE + 2)
    assert (left.name, left.scale, right.scale, right.translation) == (
        "left",
        (0.5, 0.5),
        (0.25, 0.25),
        (0, 2),
    )


def test_philips_has_the_spacing_of_its_first_level(path):
    spacing = '<Attribute Name="DICOM_PIXEL_SPACING">"0.00025" "0.0005"</Attribute>'
    text = f'<DataObject><DataObject ObjectType="PixelDataRepresentation">{spacing}</DataObject></DataObject>'
    tifffile.imwrite(path, COLORS, description=text, software="Philips DP v1.0", tile=(16, 16), **RGB)
    assert pixel_size(path) == {"y": 0.25, "x": 0.5}


@pytest.mark.parametrize("overlap", [0, 24])
def test_ventana_is_refused_if_its_tiles_overlap(overlap, path, out):
    joints = f'<EncodeInfo><TileJointInfo OverlapX="{overlap}" OverlapY="0"/></EncodeInfo>'
    with tifffile.TiffWriter(path) as tiff:
        for pixels, text, xmp in [
            (SMOOTH, "Label_Image", '<iScan ScanRes="0.25"/>'),
            (COLORS, "level=0 mag=40", joints),
        ]:
            tiff.write(
                pixels,
                description=text,
                tile=(16, 16),
                extratags=[(700, "B", len(xmp), xmp.encode(), True)],
                **RGB,
            )
    image = assert_refused_unless_lenient(path, out, "tiles overlap") if overlap else zm.open_image(path)
    assert_same_bits(image[...], COLORS.transpose(2, 0, 1))
    assert image.scale == (1, 0.25, 0.25)


@pytest.mark.parametrize(
    ("settings", "axes", "shape"),
    [
        (
            {
                "hStackManager.enable": "false",
                "hStackManager.numSlices": 9,
                "hStackManager.framesPerSlice": "Inf",
            },
            "tcyx",
            (12, 2),
        ),
        ({"hStackManager.numSlices": 3, "hStackManager.framesPerSlice": 4}, "ztcyx", (3, 4, 2)),
        (
            {"hStackManager.numSlices": 12, "hStackManager.framesPerSlice": 5, "hScan2D.logAverageFactor": 5},
            "zcyx",
            (12, 2),
        ),
        (
            {"hStackManager.numSlices": 3, "hFastZ.enable": "true", "hFastZ.numFramesPerVolume": 4},
            "tzcyx",
            (3, 4, 2),
        ),
    ],
)
def test_scanimage_pages_are_channels_frames_and_slices(settings, axes, shape, path):
    settings |= {"hChannels.channelSave": "[1;3]", "hStackManager.stackZStepSize": 5}
    settings |= {"hRoiManager.imagingFovUm": "[-12 -8;12 -8;12 8;-12 8]", "hRoiManager.scanFramePeriod": 0.1}
    pixels = noise((24, 16, 24), "int16")
    tifffile.imwrite(
        path, pixels, software="\n".join(f"SI.{key} = {value}" for key, value in settings.items()), **GRAY
    )
    image, expected = zm.open_image(path), pixels.reshape(*shape, 16, 24)
    if is_fast := "hFastZ.enable" in settings:
        expected = expected[:, :3]
    assert_same_bits(image[...], expected.transpose([axes.index(axis) for axis in image.axes]))
    steps = {"t": 0.4 if is_fast else 0.1, "c": 1, "z": 5, "y": 1, "x": 1}
    assert image.scale == tuple(steps[axis] for axis in image.axes) and image.channels[1].name == "Channel 3"


def test_fluoview_has_its_dimensions_and_a_series_for_each_position(path, out):
    listed = [
        (b"X", 24, 0.4, b"\xb5m"),
        (b"Y", 16, 0.4, b"um"),
        (b"Ch", 2, 1, b""),
        (b"XY", 2, 1, b""),
        (b"Time", 3, 50, b"ms"),
    ]
    header = (
        bytes(284)
        + b"".join(struct.pack("<16sidd64s", name, size, 0, step, unit) for name, size, step, unit in listed)
        + bytes(670)
    )
    pixels = noise((3, 2, 2, 16, 24))
    tifffile.imwrite(path, pixels, extratags=[(34361, "B", len(header), header, True)], **GRAY)
    images = zm.convert(path, out)
    assert_same_bits(np.stack([image[...] for image in images], axis=1), pixels)
    assert (images[1].name, images[1].scale, images[1].units[0]) == ("xy 1", (50, 1, 0.4, 0.4), "millisecond")


@pytest.mark.parametrize(
    ("options", "axes", "step"),
    [({"distance": (3, 4)}, "zyx", 0.75), ({}, "tyx", 0.05), ({"wavelengths": [460, 525, 605]}, "cyx", 1)],
)
def test_stk_planes_are_what_their_records_say(options, axes, step, tmp_path):
    path = write_stk(tmp_path / "a.stk", noise((3, 16, 24)), **options)
    image = zm.open_image(path)
    assert_same_bits(image[...], tifffile.imread(path))
    assert (image.axes, image.scale) == (axes, (step, 0.16, 0.16))


@pytest.mark.parametrize(
    ("depths", "axes", "scale"),
    [
        ([5, 7, 9] * 2, "tczyx", (6, 1, 2)),
        ([5, 5.01, 4.9, 5, 5, 5], "tcyx", (2, 1)),
        ([5, 5.1, 5.3, 5.4, 5.6, 5.75], "czyx", (1, 0.15)),
    ],
)
def test_metaseries_pages_are_channels_planes_and_times(depths, axes, scale, path):
    pixels = noise((6, 2, 16, 24))
    with tifffile.TiffWriter(path) as tiff:
        for plane, channel in np.ndindex(6, 2):
            time = f"20250301 10:00:{2 * plane:02}.7"
            text = metaseries_description(
                light=["DAPI", "FITC"][channel], z_position=depths[plane], acquisition_time_local=time
            )
            tiff.write(pixels[plane, channel], description=text, software="MetaSeries", **GRAY)
    image = zm.open_image(path)
    expected = {"tczyx": pixels.reshape(2, 3, 2, 16, 24).swapaxes(1, 2), "czyx": pixels.swapaxes(0, 1)}
    assert_same_bits(image[...], expected.get(axes, pixels))
    assert (image.axes, image.scale, image.channels[1].name) == (axes, (*scale, 0.34, 0.34), "FITC")


def test_a_folder_of_metamorph_wavelengths_is_channels_without_the_thumbnails(tmp_path):
    for number, light in enumerate(["DAPI", "FITC"], 1):
        for suffix, pixels in [("", PLANE + number), ("_thumb", PLANE[:4])]:
            name = f"Screen_s1_w{number}{suffix}{number}B0E52A1-3C44-4F0D-9A17-52D8E6B01C3F.tif"
            tifffile.imwrite(tmp_path / name, pixels, description=metaseries_description(light=light), **GRAY)
    with pytest.warns(UserWarning, match="its files are read as"):
        image = zm.open_image(tmp_path)
    assert_same_bits(image[...], np.stack([PLANE + 1, PLANE + 2]))
    assert [channel.name for channel in image.channels] == ["DAPI", "FITC"]


@pytest.mark.parametrize(
    ("tag", "text", "size"),
    [
        (34682, "[Scan]\r\nPixelWidth=2.5e-009\r\nPixelHeight=2.5e-009\r\n", 0.0025),
        (34682, "[System]\r\nType=DualBeam\r\n", None),
        (
            34683,
            '<Metadata><BinaryResult><PixelSize><X unit="m">1e-9</X>'
            '<Y unit="m">1e-9</Y></PixelSize></BinaryResult></Metadata>',
            1e-3,
        ),
        (34118, "0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 1.5 µm\r\n", 1.5),
        (34118, "0\r\nAP_PIXEL_SIZE\r\nPixel Size = 3 nm\r\n", 0.003 * 1024 / 24),
    ],
)
def test_an_electron_microscopes_own_pixel_size_wins(tag, text, size, path):
    tags = [(tag, "s", 0, text.encode("latin-1"), True)]
    tifffile.imwrite(
        path, PLANE, resolution=(5000, 5000), resolutionunit="centimeter", extratags=tags, **GRAY
    )
    assert pixel_size(path) == (square(size) if size else {})


def test_jeol_has_its_scale_bar_in_a_text_file(path):
    tifffile.imwrite(path, PLANE, resolution=(254, 254), resolutionunit="inch", **GRAY)
    assert pixel_size(path) == {}
    path.with_suffix(".txt").write_text(
        "$CM_FORMAT JEOL/EO\r\n$CM_FULL_SIZE 24 16\r\n$$SM_MICRON_BAR 25\r\n$$SM_MICRON_MARKER 10um"
    )
    assert pixel_size(path) == square(0.4)


def test_harmony_has_its_pixel_size_in_the_index_and_not_the_cameras(path):
    note = b"<TiffImageDescription/>"
    tifffile.imwrite(
        path,
        PLANE,
        resolution=(769, 769),
        resolutionunit=3,
        extratags=[(65500, "B", len(note), note, True)],
        **GRAY,
    )
    with pytest.warns(UserWarning, match="pixel size is unknown"):
        assert pixel_size(path) == {}
    sizes = "".join(f'<ImageResolution{axis} Unit="m">6.5E-07</ImageResolution{axis}>' for axis in "XY")
    path.with_name("Index.xml").write_text(
        '\ufeff<EvaluationInputData><Maps><Map><Entry ChannelID="2">'
        f"<ChannelName>R&amp;D</ChannelName>{sizes}</Entry></Map></Maps>"
        "<Images><Image><URL>b.tif</URL><ChannelID>1</ChannelID></Image>"
        "<Image><URL>a.tif</URL><ChannelID>2</ChannelID></Image></Images></EvaluationInputData>"
    )
    assert pixel_size(path) == square(0.65) and zm.open_image(path).channels[0].name == "R&D"


@pytest.mark.parametrize(
    ("unit", "resolution", "tag_unit", "size"),
    [("um", 20000, 3, 0.5), ("micron", 2, 1, 0.5), ("inch", 300, 2, None)],
)
def test_imagej_units_are_read_as_by_imagej_unless_they_are_for_print(unit, resolution, tag_unit, size, path):
    options = {"resolution": (resolution, resolution), "resolutionunit": tag_unit, **GRAY}
    tifffile.imwrite(path, PLANE, description=f"ImageJ=1.54f\nunit={unit}\n", **options)
    assert coordinates(zm.open_image(path)) == (square((size, 0, "micrometer")) if size else {})


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "zlib"}])
def test_imagej_signed_pixels_and_their_window_lose_their_offset(options, path):
    signed, lines = (
        noise((16, 24), "int16"),
        "ImageJ=1.54f\ncf=0\nc0=-32768.0\nc1=1.0\nmin=32668.0\nmax=33168.0\n",
    )
    tifffile.imwrite(
        path, (signed.astype(int) + 32768).astype("uint16"), description=lines, **options, **GRAY
    )
    assert_same_bits(zm.open_image(path)[...], signed)
    assert zm.open_image(path).channels[0].window == (-100, 400)


def test_imagej_display_ranges_and_notes_are_kept(path, out):
    about = {"axes": "CYX", "Ranges": (10.0, 500.0, 0.0, 3000.0), "Info": "Objective = 63x µ"}
    tifffile.imwrite(path, noise((2, 16, 24)), imagej=True, metadata=about)
    assert [channel.window for channel in zm.write_image(path, out).channels] == [(10, 500), (0, 3000)]
    assert (out / "OME/original/imagej-info.txt").read_text() == about["Info"]


@pytest.mark.parametrize("samples", [2, 4])
@pytest.mark.parametrize("name", ["a.tif", "a.png"])
def test_alpha_is_hidden_and_colours_share_the_full_range(name, samples, tmp_path, out):
    pixels = noise((16, 24, samples), "uint8") // 3
    if name == "a.png":
        (tmp_path / name).write_bytes(imagecodecs.png_encode(pixels))
    else:
        tifffile.imwrite(
            tmp_path / name, pixels, extrasamples=["unassalpha"], **(RGB if samples == 4 else GRAY)
        )
    image = zm.write_image(tmp_path / name, out)
    assert [channel["active"] for channel in ome(out)["omero"]["channels"]] == [True] * (samples - 1) + [
        False
    ]
    assert looks(image)[-1] == ("alpha", "FFFFFF", (0, 255))
    assert samples == 2 or [channel.window for channel in image.channels] == [(0, 255)] * 4


@pytest.mark.parametrize(
    ("name", "axes", "kind"),
    [("a.ome.tif", "THYX", "lifetime"), ("a.ome.tif", "ZAYX", "angle"), ("a.tif", "TRYX", "position")],
)
def test_other_dimensions_make_series(name, axes, kind, tmp_path, out):
    pixels = noise((2, 5, 16, 24))
    tifffile.imwrite(tmp_path / name, pixels, photometric="minisblack", metadata={"axes": axes})
    images = zm.convert(tmp_path / name, out)
    assert_same_bits(np.stack([image[...] for image in images], axis=1), pixels)
    assert images[3].axes == axes[0].lower() + "yx" and images[3].name.endswith(f"{kind} 3")
    assert_same_bits(zm.open_image(tmp_path / name, series=3)[...], pixels[:, 3])


@pytest.mark.parametrize("axes", ["CEYX", "ZEYX"])
def test_folded_wavelengths_are_channels(axes, tmp_path):
    pixels = noise((2, 5, 16, 24))
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, photometric="minisblack", metadata={"axes": axes})
    assert_same_bits(
        zm.open_image(tmp_path / "a.ome.tif")[...],
        pixels.reshape(10, 16, 24) if axes[0] == "C" else pixels.swapaxes(0, 1),
    )


@pytest.mark.parametrize(
    "tags", [["StripByteCounts"], ["StripByteCounts", "StripOffsets"], ["TileByteCounts"]]
)
def test_a_strip_without_bytes_is_damage(tags, path, out):
    tifffile.imwrite(path, PLANE, compression="lzw", tile=(16, 32) if "Tile" in tags[0] else None, **GRAY)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for tag in tags:
            tiff.pages[0].tags[tag].overwrite(0)
    assert not assert_refused_unless_lenient(path, out, "has no bytes")[...].any()


def test_metadata_that_contradicts_the_pages_is_refused_by_every_command(path, out, tmp_path):
    tifffile.imwrite(
        path, noise((3, 16, 24)), description="ImageJ=1.54f\nimages=8\nchannels=2\nslices=4\n", **GRAY
    )
    assert assert_refused_unless_lenient(path, out, "describes 8 planes, but the file has 3").shape == (
        3,
        16,
        24,
    )
    for command in [["info", path], ["stats", path], ["thumbnail", path, tmp_path / "a.png"]]:
        assert "--lenient" in cli(*command, code=1).stderr
        cli(*command, "--lenient")
    assert "lenient=True" in message_of(zm.FormatError, zm.write_image, path, tmp_path / "b.zarr")
    assert "not a path" in message_of(ValueError, zm.write_image, PLANE, tmp_path / "b.zarr", lenient=True)


@pytest.mark.parametrize(
    ("dtype", "count", "axes"), [("uint16", 3, None), ("uint8", 4, None), ("uint8", 3, "CYX")]
)
def test_planes_that_tifffile_tags_as_colour_are_plain_channels(dtype, count, axes, path, out):
    pixels = noise((count, 16, 24), dtype) >> 4
    tifffile.imwrite(
        path, pixels, photometric="rgb", planarconfig="separate", metadata={"axes": axes} if axes else {}
    )
    names, _, windows = zip(*looks(zm.convert(path, out)), strict=True)
    assert not {"red", "alpha"} & set(names) and max(end for _, end in windows) <= pixels.max()


def test_ome_has_its_significant_bits_and_no_print_resolution(path):
    sizes = {"PhysicalSizeX": 352.7778, "PhysicalSizeY": 352.7778}
    tifffile.imwrite(
        path, noise((16, 24, 3)) >> 4, photometric="rgb", ome=True, metadata={"SignificantBits": 12, **sizes}
    )
    image = zm.open_image(path)
    assert [channel.window for channel in image.channels] == [(0, 4095)] * 3 and coordinates(image) == {}


def test_scanimages_listed_planes_win_over_its_step(path):
    settings = {"numSlices": 3, "stackZStepSize": 1, "zs": "[0 30 60]"}
    software = "\n".join(f"SI.hStackManager.{key} = {value}" for key, value in settings.items())
    tifffile.imwrite(path, noise((3, 16, 24)), software=software, **GRAY)
    assert zm.open_image(path).scale[0] == 30
