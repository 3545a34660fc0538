"""Starts Ceph or Azurite on loopback, for scripts/test-service. Each gives its URL."""

import base64
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress

from minio_server import KEY, SECRET

AZURE_ACCOUNT, AZURE_KEY = "madeup", base64.b64encode(SECRET.encode()).decode()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _server(arguments, port=None):
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL) as server:
        try:
            while port:
                assert server.poll() is None, f"{arguments} did not start"
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield
        finally:
            server.kill()


@contextmanager
def azurite(_):
    port = _free_port()
    arguments = ["env", f"AZURITE_ACCOUNTS={AZURE_ACCOUNT}:{AZURE_KEY}", "azurite-blob", "--blobPort", port]
    flags = ["--blobHost=127.0.0.1", "--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    with _server([*arguments, *flags], port):
        yield f"http://127.0.0.1:{port}/{AZURE_ACCOUNT}"


@contextmanager
def ceph(folder):
    """One monitor, one storage daemon that keeps its objects in memory, and the S3 gateway."""
    monitor, port, config = _free_port(), _free_port(), ["--conf", folder / "ceph.conf"]
    settings = {
        "fsid": uuid.uuid4(),
        "mon_host": f"[v2:127.0.0.1:{monitor}]",
        "public_network": "127.0.0.0/8",
    }
    settings |= {f"auth_{it}_required": "none" for it in ("cluster", "service", "client")}
    settings |= {f"{it}_data": folder / it for it in ("mon", "osd", "rgw")}
    settings |= {"run_dir": folder, "admin_socket": '""', "log_file": '""', "mon_cluster_log_file": '""'}
    settings |= {"osd_objectstore": "memstore", "memstore_device_bytes": 4 << 30, "osd_pool_default_size": 1}
    settings |= {"osd_pool_default_pg_num": 4, "osd_crush_chooseleaf_type": 0, "mon_data_avail_crit": 0}
    settings |= {
        "rgw_frontends": f"beast endpoint=127.0.0.1:{port} tcp_nodelay=1",
        "ms_mon_client_mode": "crc",
    }
    config[1].write_text("[global]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items()))
    (folder / "osd").mkdir()

    def run(*arguments):
        subprocess.run([*arguments, *config], check=True, stdout=subprocess.DEVNULL, timeout=120)

    with ExitStack() as servers:
        run(
            "monmaptool",
            "--create",
            "--addv",
            "a",
            settings["mon_host"],
            f"--fsid={settings['fsid']}",
            folder / "map",
        )
        run("ceph-mon", "--id=a", "--mkfs", "--monmap", folder / "map")
        servers.enter_context(_server(["ceph-mon", "--id=a", "-f", *config], monitor))
        run("ceph", "osd", "create")
        run("ceph-osd", "--id=0", "--mkfs")
        addresses = ["--public-addr=127.0.0.1", "--cluster-addr=127.0.0.1"]
        servers.enter_context(_server(["ceph-osd", "--id=0", "-f", *addresses, *config]))
        run(
            "radosgw-admin",
            "user",
            "create",
            "--uid=a",
            "--display-name=a",
            "--access-key",
            KEY,
            "--secret",
            SECRET,
        )
        servers.enter_context(_server(["radosgw", "-f", *config], port))
        yield f"http://127.0.0.1:{port}"
