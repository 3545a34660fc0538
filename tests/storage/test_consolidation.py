"""A plate's consolidated metadata is absent while a job changes its images, and is never out of date."""

import dask.array as da
import pytest
import zarr

import zarramid as zm
from helpers import assert_same_bits, noise
from mock_bucket import error

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:Object at table"),
]

PIXELS = noise((16, 16))


def wells(count):
    return {f"A/{number + 1:02}": PIXELS for number in range(count)}


@pytest.fixture
def plate(s3, folder):
    """The URL of a plate with consolidated metadata."""
    zm.write_plate(wells(1), folder / "plate", levels=1)
    zarr.consolidate_metadata(folder / "plate")
    s3.put(folder.files())
    return s3 / "plate"


@pytest.mark.parametrize("job", ["write", "segment", "measure"])
def test_consolidated_metadata_is_rewritten_once_for_a_job(job, s3, folder):
    def count(well_count):
        sources, name = wells(well_count), f"plate{well_count}"
        plate = zm.write_plate(sources, folder / name, levels=1)
        if job == "measure":
            zm.segment(lambda block: block % 3, plate, "ids")
        zarr.consolidate_metadata(folder / name)
        s3.put({f"{name}/{key}": data for key, data in folder.files(name).items()})
        if job == "write":
            zm.write_plate(sources, s3 / name, levels=2, overwrite=True, **s3.options)
        elif job == "segment":
            zm.segment(lambda block: block % 3, zm.open_plate(s3 / name, **s3.options), "ids")
        else:
            zm.measure(zm.open_plate(s3 / name, **s3.options), "ids", table="cells")
        group = s3.zarr(name)
        assert group.metadata.consolidated_metadata
        listed = {f"{path}/zarr.json" for path, _ in group.members(max_depth=None)}
        assert listed == {key for key in s3.files(name) if key.endswith("/zarr.json")}
        return sum(it.action in ("put", "copy") and it.key == f"{name}/zarr.json" for it in s3.requests)

    assert 0 < count(2) == count(9)


def test_an_image_that_is_replaced_just_before_the_restore_is_not_stale(plate, s3):
    def replace(request):
        if request.action == "put" and request.key == "plate/zarr.json" and b"B/02/0" in request.body:
            s3.intercept = lambda _: None
            other = s3.options["storage_options"] | {"timeout": 59}
            zm.write_image(-PIXELS.astype("int16"), f"{plate}/A/01/0", overwrite=True, storage_options=other)

    s3.intercept = replace
    zm.write_plate({"B01": PIXELS, "B02": PIXELS}, plate, levels=1, **s3.options)
    assert s3.zarr("plate").metadata.consolidated_metadata
    assert_same_bits(s3.zarr("plate")["A/01/0/0"][...], -PIXELS.astype("int16"))


@pytest.mark.parametrize("kind", ["dask", "map_blocks"])
def test_a_failed_job_restores_it(kind, plate, s3):
    def fail(block):
        raise KeyError("the model")

    lazy = da.from_array(PIXELS).map_blocks(fail, meta=PIXELS)
    source = lazy if kind == "dask" else zm.map_blocks(fail, PIXELS, dtype=PIXELS.dtype)
    with pytest.raises(KeyError, match="the model"):
        zm.write_plate({"B01": PIXELS, "B02": source}, plate, levels=1, **s3.options)
    assert s3.zarr("plate").metadata.consolidated_metadata


def test_verify_reports_and_repairs_what_a_job_could_not_restore(plate, s3):
    def refuse_lock(request):
        is_done = "plate/B/02/zarr.json" in s3.objects and b"B/02" in s3.files()["plate/zarr.json"]
        return is_done and request[:2] == ("put", "plate/.zarramid/lock") and error(400, "InvalidRequest")

    s3.intercept = refuse_lock
    with pytest.raises(OSError, match="InvalidRequest"):
        zm.write_plate({"B01": PIXELS, "B02": PIXELS}, plate, levels=1, **s3.options)
    s3.intercept = lambda _: None
    (problem,) = zm.verify(plate, **s3.options).problems
    assert "consolidated metadata" in str(problem) and not s3.zarr("plate").metadata.consolidated_metadata
    assert zm.verify(plate, repair=True, **s3.options).problems == []
    assert "B" in s3.zarr("plate").metadata.consolidated_metadata.metadata
