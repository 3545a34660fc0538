"""Public files, as microscopes and other tools wrote them."""

import pytest
import tifffile

import model
import zarramid as zm
from helpers import assert_levels, assert_same_bits, cli, stored_levels


@pytest.mark.slow
def test_a_mask_goes_in_as_labels(data, out):
    cli("convert", data / "stardist/img2d.tif", out, "--labels", f"nuclei={data / 'stardist/mask2d.tif'}")
    mask = tifffile.imread(data / "stardist/mask2d.tif")
    assert_levels(out / "labels/nuclei", model.pyramid(mask, (2, 2), 2, "mode_nonzero"))
    assert_same_bits(zm.write_labels(data / "stardist/mask2d.tif", out, "again")[...], mask)


@pytest.mark.filterwarnings("ignore:.*only the image is read")
@pytest.mark.parametrize(
    ("path", "axes"),
    [
        *((f"rome/test_ngff_image_v0{n}.ome.zarr", "tczyx" if n < 3 else "cyx") for n in range(1, 6)),
        ("ome-zarr-fiji/5d_testing/5d_dataset_v5.ome.zarr", "tczyx"),
        ("ome-zarr-models/v06/stitched_tiles_2d.zarr/tile_0", "yx"),
        ("viv/bioformats-zarr/data.zarr/0", "tczyx"),
        ("zarr-java/ome/v0.4", "tczyx"),
    ],
)
def test_images_of_other_tools_convert(path, axes, data, out):
    source = zm.open_image(data / path)
    image = zm.write_image(data / path, out)
    assert (image.axes, image.scale, image.units) == (axes, source.scale, source.units)
    assert_same_bits(image[...], stored_levels(data / path)[0][...])
