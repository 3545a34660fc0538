"""A store as one file."""

from contextlib import closing

from zarramid import _core
from zarramid._addresses import address_of, reached
from zarramid._destinations import as_address
from zarramid._image import Image
from zarramid._plate import Plate
from zarramid._reporting import outlets, warn
from zarramid._types import Destination, Progress, StorageOptions, StrPath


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
    store, file = reached(storage_options, store, file)
    with closing(_core.Monitor(*outlets(progress), warn)) as monitor:
        _core.pack(as_address(store), address_of(file), overwrite, monitor)
    return str(address_of(file))
