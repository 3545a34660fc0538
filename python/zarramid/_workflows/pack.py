"""A store as one file."""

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
    """Packs a finished image or plate of version 0.5 or later into one `.ozx` file, and returns its path.

    The file appears whole, and can be opened like the folder. Only `overwrite` replaces one that is there.
    """
    store, file = resolve_paths(storage_options, store, file)
    with open_monitor(progress) as monitor:
        _core.pack(as_address(store), address_of(file), overwrite, monitor)
    return str(address_of(file))
