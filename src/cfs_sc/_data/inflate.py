"""Read a gzip-compressed HDF5 dataset on many threads. h5py would decompress it under its one lock."""

from itertools import product
from typing import Any

import deflate
import h5py
import numpy as np

GZIP, SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE


def inflating(array: Any) -> Any:
    """Wrap a gzip-compressed dataset, and return any other array as it is."""
    if not isinstance(array, h5py.Dataset):
        return array
    properties = array.id.get_create_plist()
    filters = [properties.get_filter(i)[0] for i in range(properties.get_nfilters())]
    return _Inflating(array, shuffled=SHUFFLE in filters) if filters in ([GZIP], [SHUFFLE, GZIP]) else array


class _Inflating:
    """Slices by rows. HDF5 only hands over the stored chunks, and libdeflate decodes them without the GIL."""

    def __init__(self, dataset: h5py.Dataset, *, shuffled: bool) -> None:
        self.dataset, self.shuffled = dataset, shuffled
        self.shape, self.chunks, self.dtype = dataset.shape, dataset.chunks, dataset.dtype
        self.chunk_bytes = int(np.prod(self.chunks)) * self.dtype.itemsize

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        result, height = np.empty((max(stop - start, 0), *self.shape[1:]), self.dtype), self.chunks[0]
        across = [range(0, size, step) for size, step in zip(self.shape[1:], self.chunks[1:], strict=True)]
        try:
            for top, *left in product(range(start - start % height, stop, height), *across):
                chunk = self._chunk((top, *left))[max(start - top, 0) : stop - top]
                corner = (max(top - start, 0), *left)
                place = result[tuple(slice(low, low + size) for low, size in zip(corner, chunk.shape, strict=True))]
                # A chunk at the edge is stored whole.
                place[...] = chunk[tuple(map(slice, place.shape))]
        except deflate.DeflateError, OSError, RuntimeError, ValueError:
            # A chunk may be unwritten, stored plain or damaged. HDF5 knows which, and what to say.
            return self.dataset[rows]
        return result

    def _chunk(self, corner: tuple[int, ...]) -> np.ndarray:
        skipped_filters, stored = self.dataset.id.read_direct_chunk(corner)
        if skipped_filters:
            raise ValueError("The chunk was stored without its filters.")
        raw = np.frombuffer(deflate.zlib_decompress(stored, self.chunk_bytes), np.uint8)
        if self.shuffled:
            raw = np.column_stack(list(raw.reshape(self.dtype.itemsize, -1)))
        return raw.view(self.dtype).reshape(self.chunks)
