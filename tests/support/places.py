"""A folder or a bucket on one of the tests' servers, accessed without zarramid."""

import json
import uuid

import zarr
from zarr.buffer.cpu import Buffer

from helpers import files
from minio_server import KEY, SECRET
from services import AZURE_ACCOUNT, AZURE_KEY


class Folder:
    """A new folder. `options` and `flags` are the keywords and command-line flags needed to access it."""

    def __init__(self, root):
        self.root, self.options, self.flags = root, {}, []
        root.mkdir()

    def __truediv__(self, name):
        return str(self.root / name)

    def files(self, name=""):
        return {path: data for path, data in files(self.root / name).items() if data is not None}

    def put(self, contents):
        for name, data in contents.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(data)

    def remove(self, name):
        (self.root / name).unlink()

    def zarr(self, name, mode="r"):
        return zarr.open(self / name, mode=mode)


class Bucket:
    """A new bucket, with the same methods as `Folder`."""

    def __init__(self, endpoint, prefix="test-"):
        import s3fs

        self.name, self.endpoint = f"{prefix}{uuid.uuid4().hex[:12]}", endpoint
        self.fsspec_options = {"endpoint_url": endpoint, "key": KEY, "secret": SECRET}
        self.s3 = s3fs.S3FileSystem(**self.fsspec_options, use_listings_cache=False)
        self.s3.mkdir(self.name)
        self.options = self.through(endpoint)
        self.flags = as_flags(self.options)

    def __truediv__(self, name):
        return f"s3://{self.name}/{name}"

    def through(self, endpoint, **more):
        options = {"endpoint": endpoint, "access_key_id": KEY, "secret_access_key": SECRET, **more}
        return {"storage_options": options}

    def files(self, name=""):
        root = f"{self.name}/{name}".rstrip("/") + "/"
        keys = self.s3.find(root)
        return {key.removeprefix(root): data for key, data in (self.s3.cat(keys) if keys else {}).items()}

    def put(self, contents):
        self.s3.pipe({f"{self.name}/{name}": data for name, data in contents.items()})

    def remove(self, name):
        self.s3.rm_file(f"{self.name}/{name}")

    def zarr(self, name, mode="r"):
        options = {**self.fsspec_options, "use_listings_cache": False}
        return zarr.open(self / name, mode=mode, storage_options=options)

    def open_to_all(self, *actions):
        resources = [f"arn:aws:s3:::{self.name}", f"arn:aws:s3:::{self.name}/*"]
        statement = {"Effect": "Allow", "Principal": "*", "Action": actions, "Resource": resources}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        self.s3.call_s3("put_bucket_policy", Bucket=self.name, Policy=policy)


class Container:
    """A new container on Azurite, with the same methods as `Folder`."""

    def __init__(self, endpoint):
        from azure.storage.blob import ContainerClient

        self.name, keys = (
            f"test-{uuid.uuid4().hex[:12]}",
            {"account_name": AZURE_ACCOUNT, "account_key": AZURE_KEY},
        )
        self.client = ContainerClient(endpoint, self.name, keys)
        self.client.create_container()
        self.options = {"storage_options": {"endpoint": endpoint, **keys}}
        self.flags = as_flags(self.options)

    def __truediv__(self, name):
        return f"az://{self.name}/{name}"

    def files(self, name=""):
        root = f"{name}/" * bool(name)
        keys = self.client.list_blob_names(name_starts_with=root)
        return {key.removeprefix(root): self.client.download_blob(key).readall() for key in keys}

    def put(self, contents):
        for name, data in contents.items():
            self.client.upload_blob(name, data, overwrite=True)

    def remove(self, name):
        self.client.delete_blob(name)

    def zarr(self, name):
        return zarr_in_memory(self.files(name))


def as_flags(options):
    return [
        "--storage-options",
        ",".join(f"{name}={value}" for name, value in options["storage_options"].items()),
    ]


def zarr_in_memory(files):
    buffers = {key: Buffer.from_bytes(data) for key, data in files.items()}
    return zarr.open(zarr.storage.MemoryStore(buffers, read_only=True), mode="r")
