"""Records a bucket after each request of a write, for later releases to resume: python -m released.buckets

Run it in tests/, like released.stores. An archive that exists is never made again.
"""

import shutil
import tempfile
from pathlib import Path

import zarramid as zm
from mock_bucket import MockBucket
from places import Folder

from .stores import FLAT, PLANE

#: The pixels and the options of each write. The second replaces the first.
WRITES = {"new": (PLANE, {"resume": True}), "overwrite": (PLANE + 1, {"overwrite": True, "resume": "add"})}


def record(bucket, pixels, options):
    """Writes an image, and returns each state that the bucket has passed through."""

    def note_state(request):
        response = bucket.carry_out(request)
        if (files := bucket.files()) not in states:
            states.append(files)
        return response

    states, bucket.intercept = [bucket.files()], note_state
    zm.write_image(pixels, bucket / "it", **FLAT, **options, **bucket.options)
    return states[1:]


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"buckets-{zm.__version__}")
    if Path(f"{archive}.tar.xz").exists():
        raise SystemExit(f"{archive}.tar.xz records an existing release. Raise the version first.")
    with tempfile.TemporaryDirectory() as root, MockBucket() as bucket:
        for name, write in WRITES.items():
            for number, files in enumerate(record(bucket, *write)):
                Folder(Path(root, f"{name}-{number:03}")).put(files)
        shutil.make_archive(str(archive), "xztar", root)
