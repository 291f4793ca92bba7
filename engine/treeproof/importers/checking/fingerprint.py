"""Noticing that a model has changed since its trees were read."""

import pickle
import zlib
from typing import Any

import cloudpickle


def fingerprint(model: Any) -> int | None:
    """A checksum of all that a model holds, or None if it cannot be pickled.

    It covers the leaves, which can be edited in place, and the constants of a notebook's own functions.
    """
    checksum = _Checksum()
    try:
        cloudpickle.dump(model, checksum, protocol=5)  # in this protocol, large arrays are not copied
    except Exception:  # whatever the model holds decides how it is pickled, and can raise anything
        return None
    return checksum.value


class _Checksum:
    """A file that keeps only the CRC of what is written to it."""

    value = 0

    def write(self, content: Any) -> None:
        self.value = zlib.crc32(pickle.PickleBuffer(content).raw(), self.value)
