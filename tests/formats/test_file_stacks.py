"""Stacking several files into one image."""

import pickle

import numpy as np
import pytest
import tifffile

import zarramid as zm
from helpers import assert_same_bits, cli, files, noise

PIXELS = noise((2, 3, 11, 6, 7))

pytestmark = pytest.mark.filterwarnings("ignore:.*(taken as|are read as)")


def save(folder, pictures, **settings):
    for name, pixels in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / name, pixels, **{"metadata": None, "photometric": "minisblack", **settings})
    return folder


def test_a_folder_a_glob_and_a_list_are_in_natural_order(tmp_path):
    planes = PIXELS[0, 0]
    names = [f"Zellkern µ [1] z{z + 1}.{('tif', 'TIF', 'tiff')[z % 3]}" for z in range(11)]
    folder = save(tmp_path / "my scan [2]", dict(zip(names, planes, strict=True)))
    for litter in (".DS_Store", f"._{names[0]}", "Thumbs.db", "notes.txt"):
        (folder / litter).write_bytes(b"litter")
    image = zm.write_image(folder, tmp_path / "folder")
    assert image.axes == "zyx"
    assert_same_bits(image[...], planes)
    cli("convert", folder / "*.tif", tmp_path / "glob")
    cli("convert", *sorted(folder / name for name in names), tmp_path / "list")
    zm.write_image(folder / "Zell*z{z}.tif", tmp_path / "pattern", scheduler="threads")
    assert all(files(tmp_path / name) == files(image.path) for name in ("glob", "list", "pattern"))
    assert_same_bits(pickle.loads(pickle.dumps(zm.open_image(folder / "*z[2-4].tif")))[...], planes[1:4])


@pytest.mark.parametrize(
    "name", ["img_t{t}_c{c}_z{z}.tif", "z{z:03d}/Time{t:02d} w{c}.tif", "t{t}/t{t}_ch{c}_z{z}.tif"]
)
def test_axes_are_named_by_a_pattern_or_by_common_words_in_file_names(name, tmp_path):
    save(tmp_path, {name.format(t=t, c=c, z=z): PIXELS[t, c, z] for t, c, z in np.ndindex(2, 3, 11)})
    image = zm.open_image(tmp_path / name)
    assert image.axes == "tczyx"
    assert_same_bits(image[...], PIXELS)
    if name.count("{t") == 1:
        with pytest.warns(match=r"are read as .*\{t\}"):
            assert_same_bits(zm.open_image(tmp_path / ("*/*.tif" if "/" in name else ""))[...], PIXELS)


def test_files_may_be_stacks_with_names_for_channels_and_series(tmp_path, out):
    pictures = {f"pos{s}_{name}.tif": PIXELS[s, c] for s in (0, 1) for c, name in enumerate(["DAPI", "GFP"])}
    described = {
        "imagej": True,
        "resolution": (2, 2),
        "metadata": {"axes": "ZYX", "spacing": 3, "unit": "um"},
    }
    folder = save(tmp_path / "in", pictures, **described)
    cli("convert", folder / "pos{s}_{c}.tif", out)
    image = zm.open_image(out, series=1)
    assert (image.axes, image.scale, [it.name for it in image.channels]) == (
        "czyx",
        (1, 3, 0.5, 0.5),
        ["DAPI", "GFP"],
    )
    assert_same_bits(image[...], PIXELS[1, :2])
    with pytest.raises(ValueError, match="named in several ways"):
        zm.open_image(folder)
    with pytest.raises(ValueError, match='has the axes "zyx"'):
        zm.open_image(folder / "pos{z}_GFP.tif")


def test_an_unnamed_axis_is_guessed(tmp_path, out):
    save(tmp_path / "in", {f"{number:04}.tif": plane for number, plane in enumerate(PIXELS[0, 0])})
    with pytest.warns(match="taken as zyx"):
        zm.write_image(tmp_path / "in", out)
    assert zm.write_image(tmp_path / "in", out, axes="tyx", overwrite=True).axes == "tyx"


@pytest.mark.parametrize(
    ("names", "source", "error", "words"),
    [
        (["z1", "z2", "z4"], "", FileNotFoundError, 'number 3, after "z2.tif"'),
        (["t0_z0", "t0_z1", "t1_z0"], "t{t}_z{z}.tif", FileNotFoundError, "for t=1, z=1"),
        (["z1", "z2", "z02"], "", ValueError, r"z0?2\.tif and .*z0?2\.tif have the same numbers"),
        (["a_z1", "b_z1"], "*_z{z}.tif", ValueError, "same numbers"),
        (["r1_f1", "r1_f2", "r2_f1", "r2_f2"], "", ValueError, r"r\{\?\}_f\{\?\}\.tif"),
        (["z0_c0", "z1_c1", "z2_c0"], "", FileNotFoundError, "for c=0, z=1"),
        (["0101"], "{t}{z}.tif", ValueError, "Give it a width"),
        (["z1"], "y{z}.tif", FileNotFoundError, "no file fits"),
        (["z1"], "z{plane}.tif", ValueError, "is no placeholder"),
    ],
)
def test_a_gap_or_a_duplicate_is_named(names, source, error, words, tmp_path, out):
    folder = save(tmp_path / "in", {f"{name}.tif": PIXELS[0, 0, 0] for name in names})
    with pytest.raises(error, match=words):
        zm.write_image(folder / source, out)
    assert not out.exists()


def test_a_file_that_is_unlike_the_others_is_named(tmp_path, out):
    folder = save(tmp_path / "in", {"z1.tif": PIXELS[0, 0, 0], "z2.tif": PIXELS[0, 0, 0].astype("uint8")})
    assert "z2.tif: it has [6, 7] pixels of uint8" in cli("convert", folder, out, code=1).stderr


@pytest.mark.parametrize(
    ("names", "source", "shape"),
    [
        ([f"z{z}" for z in (-2, -1, 0, 0.5, 1, 10)], "z{z}.tif", (6,)),
        ([f"img_z_{z}um" for z in (-10, -2, -0.25, 0.25, 0.5, 0.75)], "", (6,)),
        ([f"img-{z}" for z in range(7, 13)], "*{z}.tif", (6,)),
        ([f"i_{t:02}{z:02}" for t in (0, 1) for z in (9, 10, 11)], "i_{t:02d}{z:02d}.tif", (2, 3)),
        ([f"i{3 * c + z:03}_c{c}_z{z}" for c in (0, 1) for z in range(3)], "", (2, 3)),
        ([f"img_{0:09}_{c}_{z:03}" for c in ("DAPI", "GFP") for z in range(3)], "", (2, 3)),
        ([f"r01c02f01p0{z}-ch{c}sk1fk1fl1" for c in (1, 2) for z in (1, 2, 3)], "", (2, 3)),
        ([f"exp_w{c}_s1_t{t}" for t in (1, 2, 3) for c in ("1DAPI", "2GFP")], "", (3, 2)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not consecutive")
def test_signs_decimals_widths_and_the_schemes_of_microscopes(names, source, shape, tmp_path):
    save(tmp_path, {f"{name}.tif": plane for name, plane in zip(names, PIXELS[0, 0], strict=False)})
    assert_same_bits(zm.open_image(tmp_path / source)[...], PIXELS[0, 0, :6].reshape(*shape, 6, 7))


def test_single_planes_keep_their_spacing(tmp_path):
    described = {"ome": True, "metadata": {"PhysicalSizeZ": 2.5}}
    image = zm.open_image(save(tmp_path, {f"z{z}.tif": PIXELS[0, 0, z] for z in range(3)}, **described))
    assert (image.scale[0], image.units[0]) == (2.5, "micrometer")
