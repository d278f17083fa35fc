"""Opens the NetCDF files that users bring."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import xarray as xr

from hydrowatch.core.errors import InputError

_MOST_CHANNELS = 1000
_CHUNK_BYTES = 4096
"""The memory that it takes to read a chunk, also an empty one."""


@contextmanager
def open_netcdf(path: Path) -> Iterator[xr.Dataset]:
    """Errors within the block name the file. Its size is checked first, as a dimension costs no bytes."""
    try:
        with path.open("rb") as stream, xr.open_dataset(
            stream, decode_cf=False, create_default_indexes=False, cache=False
        ) as raw:  # fmt: skip
            cost = sum(
                one.nbytes + _CHUNK_BYTES * one.size // prod(one.encoding.get("chunksizes") or [one.size + 1])
                for one in raw.variables.values()
            )
            if cost > 2**23 + 1000 * path.stat().st_size or raw.sizes.get("channel", 0) > _MOST_CHANNELS:
                raise InputError(f"it declares more than a file of its size can hold: {dict(raw.sizes)}")
            yield xr.decode_cf(raw, decode_timedelta=False)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError, TypeError, LookupError, OverflowError, MemoryError) as error:
        raise InputError(f"{path}: the NetCDF file cannot be read: {error}") from None
