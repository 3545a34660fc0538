"""A loopback HTTP proxy that delays, refuses and cuts what passes through it."""

import random
import select
import socket
import socketserver
import struct
import threading
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

#: The connection ends before the server sees the request, before its answer, or halfway through that.
CUTS = ("unsent", "unanswered", "torn")


class Request(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes


class Proxy(socketserver.ThreadingTCPServer):
    """`fault(request)` gives a status, alone or with a header; the body of a 200; one of `CUTS`; or None."""

    daemon_threads, block_on_close, request_queue_size = True, False, 512

    def __init__(self, upstream, delay=0.0, fault=lambda request: None):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream = ("127.0.0.1", urlsplit(upstream).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.delay, self.fault, self.requests, self.faults = delay, fault, [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def at_random(share, seed):
    """A `fault` function that makes this fraction of the requests fail, in all the possible ways."""
    chance = random.Random(seed)
    return lambda _: chance.choice((500, 503, *CUTS)) if chance.random() < share else None


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, EOFError), socket.create_connection(self.server.upstream) as upstream:
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with upstream.makefile("rb") as answers:
                # If the server hangs up between requests, the client must see that before it sends the next.
                sockets = select.poll()
                sockets.register(self.connection, select.POLLIN)
                sockets.register(upstream, select.POLLIN)
                while upstream.fileno() not in dict(sockets.poll()):
                    if not self.relay(upstream, answers):
                        break

    def relay(self, upstream, answers):
        head, (method, target, _), headers = _read_head(self.rfile)
        body = _read_body(self.rfile, headers)
        request = Request(method, unquote(target), headers, body)
        self.server.requests.append(request)
        if fault := self.server.fault(request):
            self.server.faults.append(fault)
        time.sleep(self.server.delay)
        if isinstance(fault, bytes):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(fault), fault))
            return True
        if fault and fault not in CUTS:
            status, *more = fault if isinstance(fault, tuple) else [fault]
            self.wfile.write(
                "\r\n".join([f"HTTP/1.1 {status} Fault", *more, "Content-Length: 0\r\n\r\n"]).encode()
            )
            return True
        if fault != "unsent":
            upstream.sendall(head)
            upstream.sendall(body)
            answer, _, headers = _read_head(answers)
            answer += b"" if method == "HEAD" else _read_body(answers, headers)
            self.wfile.write(answer[: {"unanswered": 0, "torn": len(answer) * 3 // 4}.get(fault)])
        if fault:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return not fault and headers.get("connection") != "close"


def _read_head(stream):
    lines = []
    while (line := stream.readline()) != b"\r\n":
        if not line:
            raise EOFError
        lines.append(line)
    fields = (line.decode().split(":", 1) for line in lines[1:])
    headers = {name.lower(): value.strip() for name, value in fields}
    return b"".join([*lines, b"\r\n"]), lines[0].decode().split(" ", 2), headers


def _read_body(stream, headers):
    if headers.get("transfer-encoding") != "chunked":
        body = stream.read(length := int(headers.get("content-length", 0)))
        if len(body) < length:
            raise EOFError
        return body
    body = b""
    while length := int(line := stream.readline() or b"0", 16):
        body += line + stream.read(length + 2)
    return body + line + stream.readline()
