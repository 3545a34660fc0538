"""Converts paths, URLs and `storage_options` to the engine's addresses."""

import os
from collections.abc import Mapping
from typing import Any, TypeGuard

from zarramid._base.types import StorageOptions, StrPath
from zarramid._core import Address
from zarramid._storage.zarr_groups import is_group

#: Options of fsspec's file systems that configure the client, and don't describe the bucket.
_FSSPEC_ONLY = {
    *("asynchronous", "config_kwargs", "default_block_size", "default_cache_type", "default_fill_cache"),
    *("loop", "max_concurrency", "project", "skip_instance_cache", "use_listings_cache", "use_ssl"),
}
_OBSTORE_SCHEMES = {"S3Store": "s3", "GCSStore": "gs", "AzureStore": "az"}


def is_path(given: object) -> TypeGuard[StrPath | Address]:
    return isinstance(given, str | os.PathLike | Address)


def address_of(path: StrPath | Address, options: StorageOptions | None = None) -> Address:
    return path if isinstance(path, Address) else Address.of(path, _pairs(options))


def resolve_paths(options: StorageOptions | None, target: Any, *others: Any) -> tuple[Any, ...]:
    """Returns `target` and `others`, with each path in them replaced by an address that has `options`.

    The options also replace those of `target` if it is a handle. Other handles and zarr groups keep their
    own.
    """
    if options is None:
        return target, *others
    paths: list[StrPath] = []

    def resolve(given: Any) -> Any:
        if isinstance(given, Mapping):
            return {key: resolve(value) for key, value in given.items()}
        if isinstance(given, list | tuple):
            return [resolve(value) for value in given]
        own = group_address(given) if is_group(given) else getattr(given, "_address", None)
        if isinstance(own, Address) and own.is_url:
            wanted = address_of(str(own), options) if given is target or is_group(given) else own
            if given is target and not is_group(given):
                given = str(own)
            elif wanted == own:
                paths.append(str(own))
        if not isinstance(given, str | os.PathLike):
            return given
        paths.append(given)
        return address_of(given, options)

    arguments = tuple(map(resolve, (target, *others)))
    Address.check_options(_pairs(options), paths)
    return arguments


def group_address(group: Any) -> Address | None:
    """The address of a zarr-python group, or None if it is not in a folder or a bucket."""
    store, path = group.store_path.store, group.store_path.path
    if isinstance(getattr(store, "root", None), os.PathLike):
        return address_of(os.path.join(store.root, path))
    if fs := getattr(store, "fs", None):
        scheme = fs.protocol if isinstance(fs.protocol, str) else fs.protocol[0]
        if scheme in ("file", "local"):
            return address_of(os.path.join(store.path, path))
        options = {key: value for key, value in fs.storage_options.items() if key not in _FSSPEC_ONLY}
        if scheme in ("gs", "gcs") and (token := options.pop("token", None)) not in (None, "google_default"):
            options |= {"anonymous": True} if token == "anon" else {"service_account": token}
        root = store.path if "://" in store.path else f"{scheme}://{store.path}"
        return address_of(f"{root}/{path}", options)
    if scheme := _OBSTORE_SCHEMES.get(type(inner := getattr(store, "store", None)).__name__):
        options = dict(inner.config)  # type: ignore[union-attr]
        bucket = options.pop("container_name" if scheme == "az" else "bucket")
        return address_of(f"{scheme}://{bucket}/{inner.prefix or ''}/{path}", options)  # type: ignore[union-attr]
    return None


def _pairs(options: StorageOptions | None) -> list[tuple[str, str]]:
    if not isinstance(options, Mapping | None):
        raise TypeError('storage_options is a mapping, as in storage_options={"anonymous": True}')
    pairs = []
    for key, value in (options or {}).items():
        if key == "client_kwargs" and isinstance(value, Mapping):
            pairs += _pairs(value)
        elif isinstance(value, str | int | os.PathLike):
            pairs.append((str(key), str(value)))
        elif isinstance(value, float) and value.is_integer():
            pairs.append((str(key), str(int(value))))
        elif value is not None:
            raise TypeError(
                f"the storage option {key} is a {type(value).__name__}. Give text, an int or a bool"
            )
    return pairs
