"""A bucket in memory, on loopback, with the habits of services that the tests can't install.

It speaks S3 and Google's XML API, as far as zarramid uses them. It checks no signatures; MinIO does that.
"""

import hashlib
import socket
import threading
import time
import uuid
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from places import as_flags, zarr_in_memory

BUCKET = "scans"


class Request(NamedTuple):
    #: One of get, head, list, put, copy, delete, bulk delete, start, part, complete and abort.
    action: str
    key: str
    query: dict
    headers: dict
    body: bytes


class Stored(NamedTuple):
    data: bytes
    modified: float
    generation: str

    @property
    def etag(self):
        return f'"{hashlib.md5(self.data).hexdigest()}"'


def xml(name, *children, **fields):
    inner = "".join(f"<{field}>{escape(str(text))}</{field}>" for field, text in fields.items())
    return f"<{name}>{inner}{''.join(children)}</{name}>"


def error(status, code, headers=None, **fields):
    return status, headers or {}, xml("Error", Code=code, **fields)


def _is_working():
    """Whether another thread of this process wants a CPU. A busy machine must add no round trips."""
    for status in Path("/proc/self/task").glob("*/stat"):
        with suppress(OSError):
            if int(status.parent.name) != threading.get_native_id() and ") R " in status.read_text():
                return True
    return False


class MockBucket(ThreadingHTTPServer):
    """Has the methods of `places.Folder`. `intercept(request)` may give a status, headers and a body."""

    block_on_close, request_queue_size = False, 1024

    def __init__(self, scheme="s3"):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.scheme, self.url = scheme, f"http://127.0.0.1:{self.server_address[1]}"
        self.objects, self.uploads, self.requests, self.intercept = {}, {}, [], lambda request: None
        self.matches_quoted_etags = self.may_list = self.enforces_conditions = True
        self.round_trips, self._pause, self._last_activity = 0, 0, 0
        self._lock, self._turn, self._connections = threading.RLock(), threading.Condition(), []
        keys = {"s3": {"key": "made-up", "secret": "made-up-too"}, "gs": {"bearer_token": "made-up"}}
        self.options = {"storage_options": {"endpoint": self.url, **keys[scheme]}}
        self.flags = as_flags(self.options)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        # zarramid keeps idle connections, and there are many mocks in a run.
        for connection in self._connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def verify_request(self, request, _):
        self._connections.append(request)
        return True

    def __truediv__(self, name):
        return f"{self.scheme}://{BUCKET}/{name}"

    def files(self, name=""):
        root, objects = f"{name}/" * bool(name), self.objects.copy()
        return {key.removeprefix(root): it.data for key, it in objects.items() if key.startswith(root)}

    def put(self, contents, age=0):
        for key, data in contents.items():
            self.objects[key] = Stored(data, time.time() - age, str(time.time_ns()))

    def remove(self, name):
        del self.objects[name]

    def zarr(self, name):
        return zarr_in_memory(self.files(name))

    def count_round_trips(self, pause=0.05):
        """Holds all requests until the client has been idle for `pause` seconds. That is one round trip."""
        self.round_trips, self._pause = 0, pause

    def _wait_for_turn(self):
        self._last_activity = time.monotonic()
        with self._turn:
            trip = self.round_trips
            while self._pause and self.round_trips == trip:
                if (left := (since := self._last_activity) + self._pause - time.monotonic()) > 0:
                    self._turn.wait(left)
                elif _is_working():
                    self._last_activity = time.monotonic()
                elif since == self._last_activity:
                    self.round_trips += 1
                    self._turn.notify_all()

    def respond(self, request):
        self.requests.append(request)
        self._wait_for_turn()
        return self.intercept(request) or self.carry_out(request)

    def carry_out(self, request):
        with self._lock:
            return getattr(self, "_" + request.action.replace(" ", "_"))(request)

    def _absent(self):
        return error(404, "NoSuchKey") if self.may_list else error(403, "AccessDenied")

    def _describe(self, key):
        it = self.objects[key]
        modified = formatdate(it.modified, usegmt=True)
        return {"ETag": it.etag, "Last-Modified": modified, "x-goog-generation": it.generation}

    def _get(self, request):
        if not (it := self.objects.get(request.key)):
            return self._absent()
        headers, size = self._describe(request.key), len(it.data)
        if request.headers.get("if-match", it.etag).strip('"') != it.etag.strip('"'):
            return error(412, "PreconditionFailed")
        if "range" not in request.headers:
            return 200, headers, it.data
        first, last = request.headers["range"].removeprefix("bytes=").split("-")
        start, stop, _ = (
            slice(int(first), int(last or size) + 1) if first else slice(-int(last), None)
        ).indices(size)
        if start >= stop:
            return error(416, "InvalidRange")
        return 206, headers | {"Content-Range": f"bytes {start}-{stop - 1}/{size}"}, it.data[start:stop]

    _head = _get

    def _list(self, request):
        if not self.may_list:
            return error(403, "AccessDenied")
        prefix, after = request.query.get("prefix", ""), request.query.get("continuation-token", "")
        names, most = set(), int(request.query.get("max-keys", 1000))
        for key in filter(lambda key: key.startswith(prefix), self.objects.copy()):
            end = key.find("/", len(prefix)) + 1 if "delimiter" in request.query else 0
            names.add(key[:end] or key)
        names = sorted(name for name in names if name > after)
        more = {"NextContinuationToken": names[most - 1]} if len(names) > most else {}
        return 200, {}, xml("ListBucketResult", *map(self._entry, names[:most]), **more)

    def _entry(self, key):
        if not (it := self.objects.get(key)):
            return xml("CommonPrefixes", Prefix=key)
        modified = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(it.modified))
        return xml("Contents", Key=key, Size=len(it.data), LastModified=modified, ETag=it.etag)

    def _put(self, request):
        it, wanted = self.objects.get(request.key), request.headers.get
        etags = [it.etag.strip('"'), *[it.etag] * self.matches_quoted_etags] if it else []
        if self.enforces_conditions and (
            (it and wanted("if-none-match") == "*")
            or wanted("if-match") not in (None, *etags)
            or wanted("x-goog-if-generation-match") not in (None, it.generation if it else "0")
        ):
            return error(412, "PreconditionFailed")
        self.put({request.key: request.body})
        return 200, self._describe(request.key), ""

    def _copy(self, request):
        source = request.headers.get("x-amz-copy-source") or request.headers["x-goog-copy-source"]
        if not (it := self.objects.get(unquote(source).lstrip("/").split("/", 1)[1])):
            return self._absent()
        self.put({request.key: it.data})
        return 200, {}, xml("CopyObjectResult", ETag=it.etag)

    def _delete(self, request):
        is_missed = not self.objects.pop(request.key, None) and self.scheme == "gs"
        return self._absent() if is_missed else (204, {}, "")

    def _bulk_delete(self, request):
        keys = [key.text for key in ElementTree.fromstring(request.body).iterfind(".//{*}Key")]
        for key in keys:
            self.objects.pop(key, None)
        return 200, {}, xml("DeleteResult", *(xml("Deleted", Key=key) for key in keys))

    def _start(self, _):
        self.uploads[upload := uuid.uuid4().hex] = {}
        return 200, {}, xml("InitiateMultipartUploadResult", UploadId=upload)

    def _part(self, request):
        self.uploads[request.query["uploadId"]][int(request.query["partNumber"])] = request.body
        return 200, {"ETag": f'"{request.query["partNumber"]}"'}, ""

    def _complete(self, request):
        if not (parts := self.uploads.pop(request.query["uploadId"], None)):
            return error(404, "NoSuchUpload")
        self.put({request.key: b"".join(part for _, part in sorted(parts.items()))})
        headers = self._describe(request.key)
        return 200, headers, xml("CompleteMultipartUploadResult", ETag=headers["ETag"])

    def _abort(self, request):
        self.uploads.pop(request.query["uploadId"], None)
        return 204, {}, ""

    def handle_error(self, *_):
        """A client may hang up at any time."""


class _Connection(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def handle_request(self):
        url, headers = urlsplit(self.path), {name.lower(): value for name, value in self.headers.items()}
        query, method = dict(parse_qsl(url.query, keep_blank_values=True)), self.command
        action = method.lower()
        if "uploadId" in query:
            action = {"PUT": "part", "POST": "complete", "DELETE": "abort"}[method]
        elif method == "POST":
            action = "bulk delete" if "delete" in query else "start"
        elif "list-type" in query:
            action = "list"
        elif any(name.endswith("-copy-source") for name in headers):
            action = "copy"
        key = unquote(url.path).removeprefix(f"/{BUCKET}").lstrip("/")
        if len(body := self.rfile.read(length := int(headers.get("content-length", 0)))) < length:
            raise EOFError
        status, fields, body = self.server.respond(Request(action, key, query, headers, body))
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in (fields | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (method != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request

    def log_message(self, *_):
        pass
