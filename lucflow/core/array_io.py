"""Reading and writing NumPy arrays: .npy files, .npz archives and memory maps."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lucflow.core.files import PathLike, write_atomically
from lucflow.core.tiles import Array

_REMAP_AFTER_ACCESSES = 512
_REMAP_AFTER_BYTES = 16 << 20


class DiskArray:
    """A memory-mapped .npy file that is remapped periodically, to bound resident memory."""

    def __init__(self, path: PathLike, is_writable: bool = False) -> None:
        self._path = path
        self._is_writable = is_writable
        self._map_file()
        self.shape: tuple[int, ...] = self._values.shape

    def _map_file(self) -> None:
        memory_map = np.load(self._path, mmap_mode="r+" if self._is_writable else "r")
        self._values = np.asarray(memory_map)
        self._access_count = 0
        self._accessed_bytes = 0

    def close(self) -> None:
        del self._values

    def _record_access(self, byte_count: int) -> None:
        self._access_count += 1
        self._accessed_bytes += byte_count
        is_over_limit = (
            self._access_count > _REMAP_AFTER_ACCESSES or self._accessed_bytes > _REMAP_AFTER_BYTES
        )
        if is_over_limit and self._values.nbytes > 8 * _REMAP_AFTER_BYTES:
            self._map_file()

    def __getitem__(self, key: Any) -> Array:
        values: Array = self._values[key]
        self._record_access(values.nbytes)
        return values

    def __setitem__(self, key: Any, values: Array) -> None:
        self._values[key] = values
        self._record_access(values.nbytes)


@contextmanager
def create_disk_array(
    path: PathLike, shape: tuple[int, ...], dtype: DTypeLike
) -> Iterator[DiskArray]:
    """Yield a new writable array, which replaces `path` if the block succeeds."""
    with write_atomically(path) as temporary_path:
        np.lib.format.open_memmap(temporary_path, mode="w+", dtype=dtype, shape=shape)
        # Windows cannot rename a file that is still mapped.
        with closing(DiskArray(temporary_path, is_writable=True)) as array:
            yield array


def save_array(path: PathLike, values: Array) -> None:
    with write_atomically(path) as temporary_path:
        np.save(temporary_path, values)


def save_arrays(path: PathLike, arrays: Mapping[str, Any]) -> None:
    with write_atomically(path) as temporary_path:
        np.savez(temporary_path, allow_pickle=False, **arrays)


def load_arrays(path: PathLike) -> dict[str, Array]:
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)
