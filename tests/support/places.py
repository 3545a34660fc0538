"""A folder or a bucket on the tests' MinIO server, accessed without zarramid."""

import json
import uuid

import zarr

from helpers import files
from minio_server import KEY, SECRET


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
        pairs = (f"{name}={value}" for name, value in self.options["storage_options"].items())
        self.flags = ["--storage-options", ",".join(pairs)]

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
