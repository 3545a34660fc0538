"""Each request of a job fails in turn. That leaves the old image, the new one or none. A rerun finishes."""

import os
from itertools import count

import numpy as np
import pytest

import zarramid as zm
from helpers import noise
from mock_bucket import error

pytestmark = pytest.mark.slow

OLD, NEW = noise((32, 64)), noise((32, 64), seed=1)
LAYOUT = {"chunks": 32, "levels": 2}


def old_image(s3, name="it"):
    image = zm.write_image(OLD, s3 / name, labels={"ids": OLD % 3}, **LAYOUT, **s3.options)
    zm.write_table({"a": [1, 2]}, image, "notes")
    s3.put({f"{name}/notes.txt": b"fixed in PFA"})


def old_plate(s3, name="it"):
    zm.write_plate({"A01": OLD}, s3 / name, **LAYOUT, **s3.options)


def write(source, **options):
    return lambda s3: zm.write_image(source, s3 / "it", resume="job", **LAYOUT, **options, **s3.options)


def write_wells(wells, **options):
    return lambda s3: zm.write_plate(wells, s3 / "it", resume="job", **LAYOUT, **options, **s3.options)


def copy(s3):
    zm.convert(s3 / "source", s3 / "it", resume=True, **s3.options)


def opened(s3):
    return zm.open_image(s3 / "it", "r+", **s3.options)


#: For each job: what is there before, the job, and the image that it changes.
JOBS = {
    "new": (lambda _: None, write(NEW), "it"),
    "overwrite": (
        lambda s3: zm.write_image(OLD, s3 / "it", **LAYOUT, **s3.options),
        write(NEW, overwrite=True),
        "it",
    ),
}
if os.environ.get("ZARRAMID_FAIL_ALL_JOBS"):
    JOBS |= {
        "plate": (lambda _: None, write_wells({"A01": NEW, "A02": OLD}), "it/A/01/0"),
        "new with labels": (lambda _: None, write(NEW, labels={"ids": NEW % 3}, version="0.4"), "it"),
        "overwrite with children": (old_image, write(NEW, overwrite=True), "it"),
        "copy": (lambda s3: old_image(s3, "source"), copy, "it"),
        "labels": (
            old_image,
            lambda s3: zm.write_labels(NEW % 3, opened(s3), "more", resume=True),
            "it/labels/more",
        ),
        "pyramid": (old_image, lambda s3: zm.build_pyramid(opened(s3), levels=3), "it"),
        "table": (old_image, lambda s3: zm.measure(opened(s3), "ids", table="cells", overwrite=True), "it"),
        "another well": (old_plate, write_wells({"B01": NEW}), "it/B/01/0"),
        "overwrite a well": (old_plate, write_wells({"A01": NEW}, overwrite=True), "it/A/01/0"),
        "copy a plate": (lambda s3: old_plate(s3, "source"), copy, "it/A/01/0"),
    }


def levels(s3, name):
    """The pixels that zarr-python finds, or None if it finds no image."""
    if not {"zarr.json", ".zattrs"} & s3.files(name).keys():
        return None
    group = s3.zarr(name)
    (multiscale,) = group.attrs.get("ome", group.attrs)["multiscales"]
    return [np.asarray(group[dataset["path"]]).tolist() for dataset in multiscale["datasets"]]


@pytest.mark.parametrize("failure", ["refused", "carried out but unanswered", "keys expire"])
@pytest.mark.parametrize("job", JOBS)
def test_a_failure_at_each_request_loses_nothing(job, failure, s3):
    def fail(request):
        number = next(numbers)
        if failure == "keys expire":
            return number >= step and error(403, "ExpiredToken")
        if number == step and failure != "refused":
            s3.carry_out(request)
        return number == step and error(500, "InternalError")

    prepare, run, image = JOBS[job]
    s3.options["storage_options"]["retries"] = 0
    prepare(s3)
    before, old = s3.files(), levels(s3, image)
    run(s3)
    after, new = s3.files(), levels(s3, image)
    for step in count():
        s3.objects.clear()
        s3.put(before)
        numbers, s3.intercept, allowed = count(), fail, [new]
        try:
            run(s3)
        except (OSError, zm.ZarramidError):
            allowed += [old, None]
        s3.intercept = lambda _: None
        assert levels(s3, image) in allowed, step
        if allowed == [new]:
            assert {key: data for key, data in s3.files().items() if ".zarramid" not in key} == after, step
        # A lease that the failure has left behind would have to be waited for.
        s3.put({key: data for key, data in s3.files().items() if key.endswith("/lock")}, age=60)
        if old:
            assert zm.open_image(s3 / image, **s3.options)[...].tolist() in (old[0], new[0]), step
        run(s3)
        assert s3.files() == after, step
        if next(numbers) <= step:
            break
    assert step > 10
