"""Behaviour specific to buckets: network failures, credentials and paginated listings."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from itertools import count

import dask.array as da
import numpy as np
import pytest
import tifffile

import zarramid as zm
from helpers import assert_same_bits, cli, command, message_of, noise
from lazy import Counted
from minio_server import KEY, SECRET
from places import Bucket
from proxy import CUTS, Proxy, at_random

pytestmark = pytest.mark.slow

PIXELS = noise((4, 64, 96))
LAYOUT = {"axes": "zyx", "levels": 3, "chunks": (1, 16, 32)}
#: One shard of this array is uploaded in three parts.
LARGE = {"axes": "zyx", "levels": 2, "chunks": (1, 512, 512), "shards": (5, 1024, 2048), "codec": "none"}


def write(place, source=PIXELS, **options):
    return zm.write_image(source, place / "it", **{**LAYOUT, **place.options, **options})


def is_chunk(request):
    return "/c/" in request.target.split("?")[0]


@pytest.mark.parametrize("seed, shards", [(0, None), (1, (2, 32, 96))])
def test_writes_succeed_over_an_unreliable_connection(seed, shards, folder, bucket):
    def job(place, **options):
        image = write(place, shards=shards, **options)
        write(place, image.to_dask() + 1, shards=shards, overwrite=True, **options)
        assert_same_bits(image[...], PIXELS + 1)

    job(folder)
    with Proxy(bucket.endpoint, 0.05, at_random(0.15, seed)) as proxy:
        job(bucket, **bucket.through(proxy.url))
    assert set(proxy.faults) == {500, 503, *CUTS}
    assert bucket.files() == folder.files()


def test_ctrl_c_in_earlier_work_does_not_stop_retries(folder, bucket):
    def interrupt(block):
        os.kill(os.getpid(), signal.SIGINT)
        threading.Event().wait(0.3)
        return block

    with pytest.raises(KeyboardInterrupt):
        write(folder, zm.map_blocks(interrupt, PIXELS, blocks=PIXELS.shape, dtype=PIXELS.dtype))
    with Proxy(bucket.endpoint, fault=at_random(0.15, 0)) as proxy:
        assert_same_bits(write(bucket, **bucket.through(proxy.url))[...], PIXELS)
    assert proxy.faults


def test_a_large_shard_goes_up_in_parts_and_is_read_by_range(folder, bucket):
    def each_step_fails_once(request):
        step = (request.method, request.target.split("uploadId")[0])
        is_new = "upload" in request.target and step not in failed
        failed.add(step)
        return ("unanswered" if request.method == "POST" else "unsent") if is_new else None

    pixels, failed = noise((5, 1024, 2048)), set()
    write(folder, pixels, **LARGE)
    with Proxy(bucket.endpoint, fault=each_step_fails_once) as proxy:
        image = write(bucket, pixels, **LARGE, **bucket.through(proxy.url))
        assert len(proxy.faults) == 5 and max(len(request.body) for request in proxy.requests) == 8 << 20
        proxy.requests.clear()
        assert_same_bits(image[3, 600:700, :9], pixels[3, 600:700, :9])
    ranges = [request.headers["range"].removeprefix("bytes=") for request in filter(is_chunk, proxy.requests)]
    index, (first, last) = ranges[0], map(int, ranges[1].split("-"))
    assert len(ranges) == 2 and index == f"-{40 * 16 + 4}" and last + 1 - first == 512 * 512 * 2 + 4
    assert bucket.files() == folder.files()


def test_uploads_overlap_with_each_other_on_one_thread(bucket):
    def wait_for_more(request):
        if request.method == "PUT" and is_chunk(request) and next(arrivals) < together.parties:
            together.wait()

    together, arrivals = threading.Barrier(24, timeout=30), count()
    with Proxy(bucket.endpoint, fault=wait_for_more) as proxy:
        write(bucket, threads=1, **bucket.through(proxy.url))
    assert not together.broken


@pytest.mark.parametrize("status, error", [(403, PermissionError), (500, OSError), ("torn", OSError)])
@pytest.mark.parametrize("shards", [None, (2, 32, 96)])
def test_a_failed_request_is_not_mistaken_for_an_absent_chunk(status, error, shards, bucket, out):
    write(bucket, shards=shards)
    with Proxy(
        bucket.endpoint, fault=lambda request: request.target.endswith("0/c/1/1/0") and status
    ) as proxy:
        options = bucket.through(proxy.url, retries=1)
        image = zm.open_image(bucket / "it", **options)
        for reading in (image.__array__, image.levels[0].stats, lambda: zm.write_image(image, out)):
            with pytest.raises(error, match="it/0/c/1/1/0") as caught:
                reading()
            assert not isinstance(caught.value, FileNotFoundError)
        report = zm.verify(bucket / "it", repair=True, **options)
        assert [it.kind for it in report.problems] == ["unreadable"] and not report.repaired
    assert zm.verify(bucket / "it", **bucket.options).ok


@pytest.mark.parametrize("status", [403, 500])
def test_a_failed_request_is_not_mistaken_for_an_absent_image(status, bucket):
    write(bucket)
    before = bucket.files()
    with Proxy(bucket.endpoint, fault=lambda request: request.method in ("GET", "HEAD") and status) as proxy:
        options = bucket.through(proxy.url, retries=0)
        with pytest.raises(OSError, match=str(status)):
            zm.open_image(bucket / "it", **options)
        with pytest.raises(OSError, match=str(status)):
            write(bucket, PIXELS + 1, **options)
    assert bucket.files() == before


def test_a_refused_upload_fails_the_write_which_then_resumes(folder, bucket):
    with Proxy(bucket.endpoint, fault=lambda request: request.target.endswith("0/c/3/1/0") and 403) as proxy:
        assert "it/0/c/3/1/0" in message_of(PermissionError, write, bucket, **bucket.through(proxy.url))
    with pytest.raises(zm.IncompleteError):
        zm.open_image(bucket / "it", **bucket.options)
    write(bucket, resume=True)
    write(folder)
    assert bucket.files() == folder.files()


def test_more_keys_than_one_page_are_listed(folder, bucket):
    pixels, layout = noise((1, 1100)), {"axes": "yx", "levels": 1, "chunks": (1, 1)}
    for place in (folder, bucket):
        write(place, pixels, **layout)
        place.put({"it/0/c/0/999": b"torn"})
        (problem,) = zm.verify(place / "it", **place.options).problems
        assert "0/c/0/999" in str(problem)
        write(place, pixels[:, :1050] + 1, overwrite=True, **layout)
    assert len(folder.files()) == 1052 and bucket.files() == folder.files()


KILLED = """
import sys, numpy as np, zarramid as zm
zm.write_image(zm.map_blocks(lambda a: a, np.load("in.npy")), sys.argv[1], **eval(sys.argv[2]))
"""


def run_until(is_fatal, bucket, folder, **options):
    """Writes in.npy in a subprocess, killed at the first `is_fatal` request. Returns True if killed."""

    def fault(request):
        if is_fatal(request) and child.poll() is None:
            child.kill()
            child.wait()
        return "unsent" if child.returncode else None

    with Proxy(bucket.endpoint, fault=fault) as proxy:
        arguments = [bucket / "it", repr({**LAYOUT, **options, **bucket.through(proxy.url)})]
        child = subprocess.Popen([sys.executable, "-c", KILLED, *arguments], cwd=folder)
        assert child.wait(120) in (0, -signal.SIGKILL)
    return child.returncode != 0


def test_a_killed_upload_resumes_where_it_was(folder, bucket, tmp_path):
    def is_fatal(request):
        # The last upload waits until the log of the others is stored.
        if is_last := request.target.endswith("0/c/3/3/2"):
            threading.Event().wait(2)
        return is_last

    np.save(tmp_path / "in.npy", PIXELS)
    assert run_until(is_fatal, bucket, tmp_path)
    with pytest.raises(zm.IncompleteError):
        zm.open_image(bucket / "it", **bucket.options)
    source = Counted(PIXELS, LAYOUT["chunks"], tmp_path)
    write(bucket, source.array, resume="the same")
    assert list(source.calls) == ["(3, 3, 2)"]
    write(folder)
    assert bucket.files() == folder.files()


def change_number(number):
    changes = count()
    return lambda request: request.method not in ("GET", "HEAD") and next(changes) == number


def test_an_overwrite_that_is_killed_at_any_step_loses_nothing(folder, bucket, tmp_path):
    old, options = PIXELS[:1, :32, :32], {"levels": 2, "overwrite": True, "resume": "job"}
    np.save(tmp_path / "in.npy", old + 1)
    write(folder, old, levels=2)
    before = folder.files()
    write(folder, old + 1, **options)
    for step in count():
        bucket.put(before)
        was_killed = run_until(change_number(step), bucket, tmp_path, **options)
        if "it/zarr.json" in bucket.files():
            levels = [bucket.zarr("it")[level][...] for level in "01"]
            added = levels[0][0, 0, 0] - old[0, 0, 0]
            assert added in (0, 1) and (levels[0] == old + added).all() and levels[1].all()
        assert zm.open_image(bucket / "it", **bucket.options)[...].tolist() in (
            old.tolist(),
            (old + 1).tolist(),
        )
        write(bucket, old + 1, **options)
        assert bucket.files() == folder.files(), step
        if not was_killed:
            break
    assert step > 15


def test_an_open_level_does_not_read_removed_chunks_as_fill(bucket):
    def look(request):
        if request.method == "POST" and "delete" in request.target:
            seen.append((b"/0/c/" in request.body, "it/0/zarr.json" in bucket.files()))

    write(bucket, PIXELS[:1, :16])
    seen = []
    with Proxy(bucket.endpoint, fault=look) as proxy:
        write(bucket, PIXELS[:1, :16] + 1, overwrite=True, **bucket.through(proxy.url))
    assert next(has_metadata for takes_chunks, has_metadata in seen if takes_chunks) is False


@pytest.mark.parametrize("failing", ["it/zarr.json", "0/c/0/0/0"])
def test_ctrl_c_ends_the_retries(failing, bucket, out):
    def fault(request):
        if request.target.endswith(failing) and len(proxy.faults) == 1:
            child.send_signal(signal.SIGINT)
        return request.target.endswith(failing) and 503

    write(bucket, PIXELS[:1, :16])
    with Proxy(bucket.endpoint, fault=fault) as proxy:
        flags = [flag.replace(bucket.endpoint, proxy.url) for flag in bucket.flags]
        child = subprocess.Popen(command("convert", bucket / "it", out, *flags))
        assert child.wait(60) == 130
    assert len(proxy.faults) < 20


def test_googles_client_reads_public_data(endpoint):
    # This client escapes hyphens, which MinIO doesn't expect.
    bucket = Bucket(endpoint, prefix="plain")
    write(bucket, shards=(2, 32, 96))
    bucket.open_to_all("s3:GetObject")
    image = zm.open_image(f"gs://{bucket.name}/it", storage_options={"endpoint": endpoint, "anonymous": True})
    assert_same_bits(image[...], PIXELS)


def test_a_server_without_conditional_writes_is_refused(bucket):
    def accept(request):
        return 501 if "if-none-match" in request.headers or "if-match" in request.headers else None

    with Proxy(bucket.endpoint, fault=accept) as proxy:
        with pytest.raises(OSError, match="conditional_writes"):
            write(bucket, **bucket.through(proxy.url))
        assert bucket.files() == {}
        assert_same_bits(write(bucket, **bucket.through(proxy.url, conditional_writes=False))[...], PIXELS)


def test_what_a_bucket_cannot_do_safely_is_refused(bucket):
    write(bucket)
    before = bucket.files()
    with pytest.raises(ValueError, match="object store has none"):
        zm.open_image(bucket / "it", "r+", **bucket.options)[0, 0, 0] = 1
    with pytest.raises(ValueError, match="bucket"):
        zm.write_image(PIXELS, bucket / "a.ozx", axes="zyx", **bucket.options)
    assert bucket.files() == before


def test_keys_come_from_aliases_the_environment_or_a_profile(bucket, tmp_path, monkeypatch):
    write(bucket)
    assert zm.open_image(bucket / "it", storage_options=bucket.fsspec_options).shape == PIXELS.shape
    variables = {
        "AWS_ENDPOINT_URL": bucket.endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    cli("info", bucket / "it", env=os.environ | variables)
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(f"[profile lab]\nendpoint_url = {bucket.endpoint}\n")
    (tmp_path / ".aws/credentials").write_text(
        f"[lab]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n"
    )
    cli("info", bucket / "it", env={"HOME": str(tmp_path), "AWS_PROFILE": "lab"})
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert SECRET.encode() not in pickle.dumps(zm.open_image(bucket / "it"))


@pytest.mark.parametrize("actions", [["s3:GetObject"], ["s3:GetObject", "s3:ListBucket"]])
def test_public_data_is_read_without_keys(actions, bucket):
    write(bucket, labels={"ids": PIXELS % 3})
    options = {"storage_options": {"endpoint": bucket.endpoint, "anon": True}}
    with pytest.raises(PermissionError):
        zm.open_image(bucket / "it", **options)
    bucket.open_to_all(*actions)
    for image in (
        zm.open_image(bucket / "it", **options),
        zm.open_image(f"{bucket.endpoint}/{bucket.name}/it"),
    ):
        assert_same_bits(image[...], PIXELS)
        assert_same_bits(image.labels["ids"][...], PIXELS % 3)
    with pytest.raises(PermissionError):
        write(bucket, overwrite=True, **options)


def test_wrong_options_are_refused_before_any_request(bucket, out):
    with Proxy(bucket.endpoint) as proxy:
        good = bucket.through(proxy.url)["storage_options"]
        for options, message in [
            ({"endpoint": proxy.url}, "no credentials"),
            ({"endpoint": proxy.url, "key": KEY}, "goes with secret_access_key"),
            ({**good, "regoin": "x"}, 'no storage option "regoin"'),
            ({**good, "account_key": "x"}, "does not apply"),
            ({**good, "anonymous": True}, "two ways"),
            ({**good, "sse_kms_key_id": "x"}, "goes with server_side_encryption"),
            ({**good, "server_side_encryption": "x"}, "must be AES256"),
            ({**good, "allow_http": False, "timeout": 5.0}, "not encrypted"),
            ({**good, "virtual_hosted_style_request": True}, "not an IP address"),
        ]:
            with pytest.raises((ValueError, OSError), match=message):
                write(bucket, storage_options=options)
        with pytest.raises(ValueError, match="for URLs"):
            zm.write_image(PIXELS[0], out, storage_options=good)
    assert proxy.requests == []


def test_a_missing_bucket_is_named(bucket):
    with pytest.raises(OSError, match=r"s3://not-made/it.*Create the bucket"):
        zm.write_image(PIXELS[0], "s3://not-made/it", **bucket.options)


def test_secrets_are_never_shown_or_stored(bucket, tmp_path):
    source = zm.write_image(PIXELS, bucket / "source", **LAYOUT, **bucket.options)
    with Proxy(
        bucket.endpoint, fault=lambda request: request.target.endswith("it/0/c/3/1/0") and 403
    ) as proxy:
        failure = message_of(OSError, write, bucket, source, **bucket.through(proxy.url))
    lazy, deferred = (
        source.to_dask(),
        zm.write_image(source.to_dask(), bucket / "later", axes="zyx", compute=False, **bucket.options),
    )
    shown = [source, source.levels, source.levels[0].blocks(2)[0], source.labels, source._repr_html_()]
    shown += [lazy, dict(lazy.dask), deferred, dict(deferred.dask), failure, bucket.files()]
    shown += [
        zm.verify(bucket / "it", **bucket.options),
        cli("info", bucket / "source", "--json", *bucket.flags).stdout,
    ]
    wrong = bucket.through(bucket.endpoint, secret_access_key=SECRET + "x")
    shown += [message_of(PermissionError, zm.open_image, bucket / "source", **wrong)]
    shown += [
        message_of(ValueError, zm.open_image, f"s3://{KEY}:{SECRET}@{bucket.name}/it", **bucket.options)
    ]
    for flags in ([f"--storage-options={SECRET}"], [f"--storage-options=secret:{SECRET}"]):
        shown += [cli("info", bucket / "source", *flags, code=2).stderr]
    assert any(".zarramid/journal.json" in name for name in bucket.files())
    assert [it for it in map(repr, shown) if SECRET in it or KEY in it] == []


def test_a_handle_works_after_a_fork(bucket):
    def check():
        assert_same_bits(image[...], PIXELS)
        zm.write_labels(da.from_array(PIXELS % 3), image, "ids", scheduler="synchronous")

    image = write(bucket)
    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert_same_bits(image.labels["ids"][...], PIXELS % 3)


def test_a_url_signed_only_for_get_is_read(bucket, tmp_path, out):
    tifffile.imwrite(tmp_path / "in.tif", PIXELS[0])
    bucket.put({"in.tif": (tmp_path / "in.tif").read_bytes()})
    url = bucket.s3.url(f"{bucket.name}/in.tif")
    assert url.startswith(bucket.endpoint)
    assert_same_bits(zm.write_image(url, out)[...], PIXELS[0])


@pytest.mark.parametrize("real_copies", [0, 1], ids=["before the commit", "within it"])
def test_a_copy_that_is_acknowledged_but_not_done_loses_nothing(real_copies, bucket):
    def promise(request):
        is_copy = "x-amz-copy-source" in request.headers
        return is_copy and next(copies) >= real_copies and (202, "x-ms-copy-status: pending")

    copies, old = count(), PIXELS[:1, :16]
    write(bucket, old)
    with (
        Proxy(bucket.endpoint, fault=promise) as proxy,
        pytest.raises(OSError, match="then failed to copy it"),
    ):
        write(bucket, old + 1, overwrite=True, **bucket.through(proxy.url, retries=2))
    assert_same_bits(zm.open_image(bucket / "it", **bucket.options)[...], old + real_copies)


@pytest.mark.parametrize("step", ["copy", "join"])
@pytest.mark.parametrize(
    "body", [b"<Error><Code>ServiceUnavailable</Code></Error>", b" \n"], ids=["error", "cut"]
)
def test_an_error_in_the_body_of_a_200_response_is_retried(step, body, folder, bucket):
    def fail_once(request):
        is_copy = "x-amz-copy-source" in request.headers and "/0/c/" in request.target
        is_join = request.method == "POST" and "uploadId" in request.target
        return not proxy.faults and (is_copy if step == "copy" else is_join) and body

    pixels, options = noise((5, 1024, 1024)), LARGE | {"shards": (5, 1024, 1024), "overwrite": True}
    write(bucket, PIXELS[:1, :16])
    with Proxy(bucket.endpoint, fault=fail_once) as proxy:
        write(bucket, pixels, **options, **bucket.through(proxy.url))
    write(folder, pixels, **options)
    assert proxy.faults == [body] and bucket.files() == folder.files()


def test_folder_marker_objects_are_not_reported_as_stray_files(bucket):
    write(bucket, PIXELS[:1, :16])
    for folder in ("it/0/c/", "it/0/c/0/"):
        bucket.s3.call_s3("put_object", Bucket=bucket.name, Key=folder)
    assert zm.verify(bucket / "it", **bucket.options).problems == []
