"""The habits of particular services."""

import json
import threading

import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import assert_same_bits, cli, message_of, noise
from mock_bucket import MockBucket, error
from proxy import Proxy

pytestmark = pytest.mark.slow

PIXELS = noise((64, 64)) + 1
#: The chunks of its top half hold only the fill value, so they are not stored.
SPARSE = PIXELS * (np.arange(64) >= 32)[:, None]
LAYOUT = {"chunks": 32, "levels": 2}
#: One chunk of this array is uploaded in two parts.
LARGE = noise((2200, 2200))
IN_PARTS = {"chunks": LARGE.shape, "levels": 1, "codec": "none"}


def write(place, source=PIXELS, **options):
    return zm.write_image(source, place / "it", **{**LAYOUT, **place.options, **options})


def with_options(place, **more):
    return {"storage_options": place.options["storage_options"] | more}


def test_a_lease_is_renewed_on_a_server_that_matches_only_bare_etags(s3, folder):
    def note_renewal(request):
        response = s3.carry_out(request)
        if "if-match" in request.headers and request.action == "put" and response[0] == 200:
            renewed.set()
        return response

    def wait_for_renewal(block):
        assert renewed.wait(30)
        return block

    renewed, s3.matches_quoted_etags, s3.intercept = threading.Event(), False, note_renewal
    write(s3, zm.map_blocks(wait_for_renewal, PIXELS, dtype=PIXELS.dtype))
    assert_same_bits(s3.zarr("it")["0"][...], PIXELS)
    assert not [key for key in s3.files() if ".zarramid" in key]


@pytest.mark.parametrize("ignored", ["if-none-match", "if-match"])
def test_a_server_that_ignores_a_condition_is_not_trusted(ignored, s3):
    write(s3)
    before, options = s3.files(), with_options(s3, timeout=59)
    s3.intercept = lambda request: request.headers.pop(ignored, None) and None
    assert "conditional_writes" in message_of(OSError, write, s3, SPARSE, overwrite=True, **options)
    assert s3.files() == before
    write(s3, SPARSE, overwrite=True, **with_options(s3, conditional_writes=False))
    assert_same_bits(s3.zarr("it")["0"][...], SPARSE)


@pytest.mark.parametrize("layout", [{}, {"version": "0.4"}, {"chunks": 16, "shards": 32}])
def test_our_images_are_read_without_the_right_to_list(layout, s3, out):
    write(s3, SPARSE, labels={"ids": SPARSE % 3}, **layout)
    s3.may_list = False
    image = zm.open_image(s3 / "it", **s3.options)
    assert_same_bits(image[...], SPARSE)
    assert_same_bits(image.labels["ids"][...], SPARSE % 3)
    assert str(SPARSE.sum()) in cli("stats", s3 / "it", "--json", *s3.flags).stdout
    assert len(json.loads(cli("info", s3 / "it", "--json", *s3.flags).stdout)["levels"]) == 2
    cli("convert", s3 / "it", out, *s3.flags)
    assert_same_bits(zm.open_image(out).labels["ids"][...], SPARSE % 3)


def test_a_denial_is_not_taken_for_fill(s3, folder):
    zarr.create_array(folder / "theirs", data=SPARSE, chunks=(32, 32))
    s3.put(folder.files())
    image, s3.may_list = write(s3, SPARSE), False
    theirs = zm.open_array(s3 / "theirs", **s3.options)
    assert_same_bits(theirs[32:], SPARSE[32:])
    assert "listing" in message_of(PermissionError, theirs.__getitem__, np.s_[:32])
    s3.remove("it/0/c/1/1")
    assert "0/c/1/1" in message_of(PermissionError, image.__getitem__, np.s_[32:])
    s3.intercept = lambda _: error(403, "ExpiredToken")
    assert "expired" in message_of(PermissionError, image.__getitem__, np.s_[:32])


@pytest.mark.parametrize(
    "refusal", [(400, "InvalidArgument"), (405, "MethodNotAllowed"), (501, "NotImplemented")]
)
def test_files_are_deleted_singly_where_there_is_no_bulk_delete(refusal, s3, folder):
    s3.intercept = lambda request: request.action == "bulk delete" and error(*refusal)
    for place in (s3, folder):
        write(place)
        write(place, SPARSE, overwrite=True)
    assert s3.files() == folder.files()
    assert sum(it.action == "bulk delete" for it in s3.requests) == 1


def test_an_upload_that_fails_behind_a_200_says_so(s3):
    s3.intercept = lambda request: request.action == "complete" and error(200, "InternalError")
    message = message_of(OSError, write, s3, LARGE, **IN_PARTS, **with_options(s3, retries=1))
    assert "answered 200 OK, but then failed to complete the upload of its parts: InternalError" in message
    assert "it/zarr.json" not in s3.files() and not s3.uploads


def test_the_parts_of_a_huge_shard_are_large_enough_for_10_000(s3):
    def stop_at_first_part(request):
        return request.action == "part" and error(403, "AccessDenied")

    shape, s3.intercept = (80, 32768, 32768), stop_at_first_part
    source = np.broadcast_to(np.uint8(1), shape)
    with pytest.raises(PermissionError):
        write(s3, source, axes="zyx", levels=1, chunks=(1, 2048, 2048), shards=shape, codec="none")
    (size,) = {len(it.body) for it in s3.requests if it.action == "part"}
    assert size * 10_000 > source.size > (8 << 20) * 10_000


@pytest.mark.parametrize("status", [301, 400])
def test_a_request_for_the_wrong_region_is_signed_again(status, folder, bucket):
    def redirect(request):
        return "/eu-west-2/" not in request.headers["authorization"] and (
            status,
            "x-amz-bucket-region: eu-west-2",
        )

    with Proxy(bucket.endpoint, fault=redirect) as proxy:
        write(bucket, **bucket.through(proxy.url))
    write(folder)
    assert 0 < len(proxy.faults) < 10 and bucket.files() == folder.files()


def test_a_redirect_that_signing_does_not_cure_names_the_region(s3):
    s3.intercept = lambda _: error(301, "PermanentRedirect", {"x-amz-bucket-region": "eu-west-2"})
    assert "region is eu-west-2" in message_of(OSError, zm.open_image, s3 / "it", **s3.options)


@pytest.mark.parametrize("outcome", ["success", "failed"])
def test_a_pending_copy_is_waited_for(outcome, s3, folder):
    def copy_slowly(request):
        if request.key == "it/0/c/1/1" and request.action == "copy":
            pending.append(request)
            return 202, {"x-ms-copy-status": "pending"}, "<CopyObjectResult/>"
        if request.key == "it/0/c/1/1" and request.action == "head" and pending:
            state = next(states)
            assert "it/zarr.json" not in s3.files()
            s3.put({request.key: b""})
            if state == "success":
                s3.carry_out(pending.pop())
            status, headers, body = s3.carry_out(request)
            return status, headers | {"x-ms-copy-status": state}, body
        return None

    write(s3, SPARSE)
    pending, states, s3.intercept = [], iter(["pending", "pending", outcome]), copy_slowly
    if outcome == "failed":
        assert "began to copy it, but failed" in message_of(OSError, write, s3, overwrite=True)
        s3.intercept = lambda _: None
        zm.open_image(s3 / "it", **s3.options)
    else:
        write(s3, overwrite=True)
    write(folder)
    assert next(states, None) is None and s3.files() == folder.files()


def test_googles_api_gets_the_bytes_of_a_folder(folder):
    with MockBucket("gs") as google:
        for place in (folder, google):
            write(place, LARGE, **IN_PARTS)
            write(place, SPARSE, overwrite=True, labels={"ids": PIXELS % 3})
            assert zm.verify(place / "it", **place.options).problems == []
        assert google.files() == folder.files()


def test_a_plate_with_tables_is_read_and_verified_without_the_right_to_list(s3, out):
    plate = zm.write_plate({"A01": SPARSE}, s3 / "it", **LAYOUT, **s3.options)
    zm.segment(lambda block: block % 3, plate, "ids")
    rows = len(zm.measure(plate, "ids", table="cells"))
    s3.may_list = False
    (image,) = zm.open_plate(s3 / "it", **s3.options).wells["A/01"]
    assert len(image.tables["cells"]) == rows > 0
    assert zm.verify(s3 / "it", **s3.options).problems == []
    zm.convert(s3 / "it", out, children="drop", **s3.options)
    assert_same_bits(zm.open_image(out / "A/01/0")[...], SPARSE)
    s3.remove("it/A/01/0/0/c/1/1")
    assert not zm.verify(s3 / "it", **s3.options).ok


def test_expired_keys_are_not_taken_for_a_lack_of_the_right_to_list(s3):
    write(s3, labels={"ids": PIXELS % 3})
    s3.may_list = False
    s3.intercept = lambda request: "labels" in request.key and error(403, "ExpiredToken")
    with pytest.raises(PermissionError, match="expired"):
        list(zm.open_image(s3 / "it", **s3.options).labels)


def test_a_server_that_refuses_every_condition_is_not_asked_forever(s3):
    s3.put({"it/.zarramid/lock": b"{}"}, age=60)
    s3.intercept = lambda request: "if-match" in request.headers and error(412, "PreconditionFailed")
    assert "conditional_writes" in message_of(OSError, write, s3)
    assert len(s3.requests) < 50


def test_a_new_image_is_complete_once_its_metadata_is_stored(s3):
    def keep_state(request):
        if request.action in ("delete", "bulk delete") and not killed:
            killed.update(s3.files() | {"it/.zarramid/lock": b'{"id": 1, "beat": 0, "holder": null}'})

    killed, s3.intercept = {}, keep_state
    write(s3)
    clean = s3.files()
    s3.put(killed)
    s3.requests.clear()
    assert_same_bits(zm.open_image(s3 / "it", **s3.options)[...], PIXELS)
    assert {it.action for it in s3.requests} <= {"get", "head", "list"}
    s3.put(killed, age=60)
    assert [it.kind for it in zm.verify(s3 / "it", **s3.options).problems] == ["leftover"]
    zm.open_image(s3 / "it", **s3.options)
    assert s3.files() == clean != killed


def test_a_well_whose_tables_are_stored_but_not_committed_resumes(s3, folder):
    s3.intercept = lambda request: (
        request[:2] == ("put", "it/A/01/0/zarr.json") and error(403, "AccessDenied")
    )
    with pytest.raises(PermissionError):
        zm.write_plate({"A01": PIXELS}, s3 / "it", **s3.options)
    s3.intercept = lambda _: None
    for place in (s3, folder):
        zm.write_plate({"A01": PIXELS}, place / "it", resume=True, **place.options)
    assert s3.files() == folder.files()
