"""`serve`, `view` in a real browser, and the display in notebooks."""

import base64
import gzip
import http.client
import http.server
import json
import os
import re
import shutil
import threading
import time
from html.parser import HTMLParser
from urllib.parse import urlsplit

import imagecodecs
import numpy as np
import pytest
import zarr

import zarramid as zm
from helpers import assert_same_bits, cli, edit_json, files, noise, running

PIXELS = noise((2, 50, 70))
MARKUP = "<script>window.ran=1</script><img src=x onerror=window.ran=1>"
BROWSER_FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def ask(url, method="GET", **headers):
    """Sends the path as it is, and follows no redirect."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    connection.request(method, parts.path, headers={key.replace("_", "-"): it for key, it in headers.items()})
    with connection.getresponse() as response:
        response.body = response.read()
    connection.close()
    return response


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, layout", [("a b#.ome.zarr", {"version": "0.4"}), ("a.ozx", {"shards": (1, 32, 64)})]
)
def test_a_served_store_is_read_by_zarramid_and_zarr_python(name, layout, tmp_path, out):
    options = {"axes": "cyx", "levels": 2, "chunks": (1, 16, 32), "labels": {"ids": PIXELS[:1] % 3}, **layout}
    local = zm.write_image(PIXELS * (np.arange(70) < 64).astype("uint16"), out, **options)
    (zm.pack if name.endswith(".ozx") else shutil.copytree)(out, tmp_path / name)
    with running("serve", tmp_path / name) as url:
        image = zm.open_image(url)
        assert_same_bits(zarr.open_group(url, mode="r")["1"][...], local.levels[1][...])
        assert_same_bits(image.labels["ids"][...], PIXELS[:1] % 3)
        assert_same_bits(image.thumbnail(), local.thumbnail())
        assert_same_bits(zm.write_image(image, tmp_path / "copy")[...], local[...])
        cli("verify", url)
        with pytest.raises(ValueError, match="only read"):
            zm.write_labels(PIXELS[:1], image, "more")


def test_a_plate_in_a_bucket_is_served(bucket, out):
    zm.write_plate({"B/03": PIXELS, "C/05": PIXELS + 1}, bucket / "plate", axes="cyx", **bucket.options)
    with running("serve", bucket / "plate", *bucket.flags) as url:
        assert_same_bits(zm.write_plate(url, out, children="drop").wells["C/05"][0][...], PIXELS + 1)


@pytest.mark.parametrize("quirk", ["no lengths", "no HEAD", "gzip"])
def test_odd_web_servers_are_read(quirk, tmp_path, out):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            file = tmp_path / self.path[1:]
            if not file.is_file() or (quirk, self.command) == ("no HEAD", "HEAD"):
                return self.send_error(405 if file.is_file() else 404)
            body = gzip.compress(file.read_bytes(), mtime=0) if quirk == "gzip" else file.read_bytes()
            self.send_response(200)
            if quirk == "gzip":
                self.send_header("Content-Encoding", "gzip")
                self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def do_HEAD(self):
            self.do_GET()

    zm.write_image(PIXELS, out, axes="cyx")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        assert_same_bits(zm.open_image(f"http://127.0.0.1:{server.server_port}/{out.name}")[...], PIXELS)
        server.shutdown()


def test_ranges_and_cors(out):
    zm.write_image(PIXELS, out, axes="cyx")
    whole = (out / "0/zarr.json").read_bytes()
    with running("serve", out) as url:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/out\.ome\.zarr", url)
        file = f"{url}/0/zarr.json"
        for wanted, part in {
            "2-5": whole[2:6],
            "7-": whole[7:],
            "-4": whole[-4:],
            "3-99999": whole[3:],
        }.items():
            response = ask(file, Range=f"bytes={wanted}")
            assert (response.status, response.body) == (206, part)
            assert response.headers["Content-Range"].endswith(f"/{len(whole)}")
        assert ask(file, Range=f"bytes={len(whole)}-").status == 416
        assert ask(file, Range="bytes=5-2").body == whole
        assert ask(file, "HEAD").headers["Content-Length"] == str(len(whole))
        assert ask(file, If_None_Match=ask(file).headers["ETag"]).status == 304
        answers = [
            ask(file),
            ask(f"{url}/0/c/9"),
            ask(file, "OPTIONS", Access_Control_Request_Headers="range"),
        ]
        assert [it.status for it in answers] == [200, 404, 200]
        assert {it.headers["Access-Control-Allow-Origin"] for it in answers} == {"*"}
        assert "content-range" in answers[0].headers["Access-Control-Expose-Headers"].lower()


def test_nothing_outside_is_served_and_nothing_is_changed(tmp_path, out):
    zm.write_image(PIXELS, out, axes="cyx")
    (tmp_path / "private.txt").write_text("private")
    before = files(out)
    with running("serve", out) as url, running("serve", out) as other:
        assert [ask(f"{url}/zarr.json", method).status for method in ("PUT", "POST", "DELETE")] == [405] * 3
        assert files(out) == before
        (out / "link").symlink_to(tmp_path / "private.txt")
        (out / "up").symlink_to(tmp_path)
        (out / "inner").symlink_to("0")
        os.mkfifo(out / "pipe")
        assert ask(f"{url}/inner/zarr.json").status == 200
        outside = ["../private.txt", "%2e%2e/private.txt", "0/..%2f..%2fprivate.txt", "..%5cprivate.txt"]
        for path in [*outside, f"{tmp_path}/private.txt", "link", "up/private.txt", "pipe", "0", "%00"]:
            response = ask(f"{url}/{path}")
            assert response.status in (403, 404) and response.body == b"", path
        origin = url.rsplit("/", 2)[0]
        for path in ("/", "/zarr.json", f"/{out.name}/zarr.json", f"{urlsplit(other).path}/zarr.json"):
            response = ask(origin + path)
            assert response.status == 404 and "Access-Control-Allow-Origin" not in response.headers


def state_of(url):
    return json.loads(ask(ask(url).headers["Location"].split("#!")[1]).body)


def pixels_of(layer):
    return zarr.open_array(layer["source"].removeprefix("zarr3://") + "0", mode="r")[...]


@pytest.mark.parametrize(
    "stored, shown", [("bool", "uint8"), ("int64", "float32"), ("float16", "float32"), ("float64", "float32")]
)
def test_types_that_the_viewer_lacks_are_converted(stored, shown, out):
    pixels, ids = (PIXELS[0] % 7).astype(stored), PIXELS[0].astype("int64") << 40
    zm.write_image(pixels, out, labels={"ids": ids})
    with running("view", out) as url:
        image, labels = state_of(url)["layers"]
        assert_same_bits(pixels_of(image), pixels.astype(shown))
        assert_same_bits(pixels_of(labels), ids.astype("uint64"))


def test_a_plate_is_viewed_by_the_well(out):
    zm.write_plate({"B/03": PIXELS, "C/05": PIXELS + 1}, out, axes="cyx")
    assert "--well B/03" in cli("view", out, code=2).stderr
    for args in ([out, "--well", "C05"], [out / "C/05"]):
        with running("view", *args) as url:
            assert_same_bits(pixels_of(state_of(url)["layers"][1]), PIXELS[1] + 1)


@pytest.mark.slow
def test_labels_keep_all_colours_and_take_their_images_units(out):
    image = zm.write_image(PIXELS[0], out, scale=0.5, units="um")
    zm.write_labels(PIXELS[0], image, "ids", colors={n: (1, 2, 3) for n in range(1, 9001)})
    edit_json(
        out / "labels/ids/zarr.json",
        lambda group: [axis.pop("unit") for axis in group["attributes"]["ome"]["multiscales"][0]["axes"]],
    )
    with running("view", out, "--host", "localhost") as url:
        layer = state_of(url)["layers"][1]
        group = json.loads(ask(layer["source"].removeprefix("zarr3://") + "zarr.json").body)
    assert len(layer["segmentColors"]) == 9000
    assert [axis["unit"] for axis in group["attributes"]["ome"]["multiscales"][0]["axes"]] == [
        "micrometer"
    ] * 2


def test_a_missing_viewer_is_explained(tmp_path, out):
    zm.write_image(PIXELS[0], out)
    assert "zarramid[view]" in cli("view", out, "--client", tmp_path, code=1).stderr


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or pytest.skip("put chromium on the PATH, for the tests in a browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS)


def patch(screen, color):
    """The bounds (top, bottom, left, right) of the rows and columns that have much of a colour."""
    found = (np.abs(screen[..., :3] - np.array(color)) <= 6).all(-1)
    rows, columns = (np.flatnonzero(found.sum(axis) > 40) for axis in (1, 0))
    return np.array([rows[0], rows[-1], columns[0], columns[-1]]) if len(rows) and len(columns) else None


@pytest.mark.slow
def test_the_viewer_draws_channels_and_labels_the_right_way_round(browser, tmp_path, out):
    pixels, ids = np.zeros((2, 600, 1200), "uint16"), np.zeros((600, 1200), "uint32")
    pixels[0, :300, :600], pixels[1, :300, 600:], ids[400:560, 900:1100] = 3000, 600, 7
    channels = [zm.Channel(MARKUP, "FF0000", (0, 3000)), zm.Channel("GFP", "00FF00", (200, 1000))]
    layout = {"chunks": (1, 128, 128), "shards": (1, 512, 512), "scale": 0.5, "units": "um"}
    image = zm.write_image(pixels, out, axes="cyx", channels=channels, name=MARKUP, **layout)
    zm.write_labels(ids, image, "cells", colors={7: (0, 0, 255)})
    page, requested = browser.new_page(viewport={"width": 900, "height": 600}), []
    page.on("request", lambda request: requested.append(request.url))
    with running("view", out) as url:
        page.goto(url)
        deadline, found = time.monotonic() + 90, [None]
        # The picture arrives piece by piece. The image is 600 pixels of the screen wide.
        sizes = np.array([[150, 300], [150, 300], [80, 100]])
        while any(it is None for it in found) or np.abs(np.diff(found)[:, ::2] - sizes).max() > 4:
            assert time.monotonic() < deadline, found
            screen = imagecodecs.png_decode(page.screenshot(path=tmp_path / "screenshot.png"))
            found = [patch(screen, color) for color in [(255, 0, 0), (0, 128, 0), (0, 0, 89)]]
        red, green, label = found
        assert np.abs(green - red - [0, 0, 300, 300]).max() <= 4
        assert np.abs(label[::2] - red[::2] - [200, 450]).max() <= 4
        assert MARKUP in page.inner_text("body") and page.evaluate("window.ran") is None
        assert page.locator("#statusContainer li:visible").all_inner_texts() == []
    assert [it for it in requested if not it.startswith((url, "blob:", "data:"))] == []


@pytest.mark.slow
@pytest.mark.parametrize("shards", [None, 512])
def test_neuroglancer_reads_chunks_with_checksums(shards, browser, out):
    zm.write_image(np.full((512, 512), 3000, "uint16"), out, chunks=256, shards=shards)
    assert "crc32c" in json.dumps(json.loads((out / "0/zarr.json").read_text())["codecs"][-1])
    page = browser.new_page(viewport={"width": 900, "height": 600})
    with running("view", out) as viewer, running("serve", out) as store:
        # The viewer is sent to the stored files, which `view` itself would decode for it.
        shader = "void main() { emitRGB(vec3(float(toRaw(getDataValue()) == 3000u), 0, 0)); }"
        layer = {"name": "it", "type": "image", "source": f"zarr3://{store}", "shader": shader, "opacity": 1}
        state = {"layers": [layer], "layout": "xy", "showAxisLines": False}
        page.route("**/state.json", lambda route: route.fulfill(json=state))
        page.goto(viewer)
        deadline = time.monotonic() + 90
        while (found := patch(imagecodecs.png_decode(page.screenshot()), (255, 0, 0))) is None or min(
            np.diff(found)[::2]
        ) < 500:
            assert time.monotonic() < deadline, page.inner_text("body")
        assert page.locator("#statusContainer li:visible").all_inner_texts() == []


class Card(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)
        (source,) = (dict(attributes)["src"] for tag, attributes in self.tags if tag == "img")
        self.picture = imagecodecs.png_decode(base64.b64decode(source.split(",")[1]))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, attributes))

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_a_notebook_shows_a_picture_and_levels_and_all_names_as_text(tmp_path):
    options = {"axes": "cyx", "levels": 2, "channels": [MARKUP, "b"]}
    image = zm.write_image(
        PIXELS, tmp_path / "<script>", name=MARKUP, labels={"<script>": PIXELS[:1]}, **options
    )
    plate = zm.write_plate({"B/03": PIXELS}, tmp_path / "<script>2", name=MARKUP, **options)
    for shown, size in [(image, 384), (plate, 768)]:
        card = Card(shown._repr_html_())
        assert "script" not in dict(card.tags) and MARKUP in card.text and "<script>" in card.text
        assert "2 \N{MULTIPLICATION SIGN} 25 \N{MULTIPLICATION SIGN} 35" in card.text
        assert_same_bits(card.picture, shown.thumbnail(size))
    assert MARKUP in cli("info", image.path).stdout
    (tmp_path / "<script>/page.html").write_text(MARKUP)
    with running("serve", image.path) as url:
        answers = [ask(f"{url}/{name}").headers for name in ("zarr.json", "page.html")]
    assert [it["Content-Type"] for it in answers] == ["application/json", "application/octet-stream"]
    assert {it["X-Content-Type-Options"] for it in answers} == {"nosniff"}
