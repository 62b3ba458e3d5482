"""An append-only file of results, which survives a kill at any byte and runs no code when read."""

import dataclasses
import io
import logging
import pickle
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

logger = logging.getLogger(__name__)

_HEADER = struct.Struct("<QI")  # the payload's length and checksum
_PLAIN = {
    "builtins": {"complex", "frozenset", "range", "set", "slice"},
    "collections": {"Counter"},
    "numpy": {"dtype", "ndarray"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.numeric": {"_frombuffer"},
}


def append(path: Path, record: Any) -> None:
    with path.open("ab") as file:
        file.write(pack(record))


def pack(record: Any) -> bytes:
    payload = pickle.dumps(record, protocol=5)
    return _HEADER.pack(len(payload), zlib.crc32(payload)) + payload


def recover(path: Path) -> Iterator[Any]:
    """Yield each whole record, or None if it is not plain data, and cut off a torn end."""
    if not path.exists():
        return
    size, whole = path.stat().st_size, 0
    with path.open("r+b") as file:
        while size - whole > _HEADER.size:
            length, checksum = _HEADER.unpack(file.read(_HEADER.size))
            payload = file.read(min(length, size - whole))
            if not payload or len(payload) != length or zlib.crc32(payload) != checksum:
                break
            whole = file.tell()
            try:
                yield _DataUnpickler(io.BytesIO(payload)).load()
            except pickle.UnpicklingError as refusal:
                logger.debug("A saved step will be computed again: %s", refusal)
                yield None
        file.truncate(whole)


class _DataUnpickler(pickle.Unpickler):
    """Builds plain values, arrays, and this package's dataclasses and named tuples."""

    def find_class(self, module: str, name: str) -> Any:
        if name in _PLAIN.get(module, ()):
            return super().find_class(module, name)
        if module.startswith("bidsfibe.") and "." not in name:
            found = super().find_class(module, name)
            is_ours = isinstance(found, type) and found.__module__ == module
            if is_ours and (dataclasses.is_dataclass(found) or issubclass(found, tuple)):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")
