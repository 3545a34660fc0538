"""Packs a store into one zip file."""

from zarramid import _core
from zarramid._base.progress import open_monitor
from zarramid._base.types import Destination, Progress, StorageOptions, StrPath
from zarramid._handles.image import Image
from zarramid._handles.plate import Plate
from zarramid._storage.addresses import address_of, resolve_paths
from zarramid._storage.destinations import as_address


def pack(
    store: Image | Plate | Destination,
    file: StrPath,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    storage_options: StorageOptions | None = None,
) -> str:
    """Packs an image or plate into one `.ozx` file, which opens like the folder, and returns its path.

    Args:
        store: A finished image or plate of OME-NGFF 0.5 or later, or its path.
        file: The file to create. It appears only when it is complete.
        overwrite: Replace an existing file.
        progress: As in `write_image`.
        storage_options: As in `write_image`.
    """
    store, file = resolve_paths(storage_options, store, file)
    with open_monitor(progress) as monitor:
        _core.pack(as_address(store), address_of(file), overwrite, monitor)
    return str(address_of(file))
