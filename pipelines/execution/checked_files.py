"""Cache files that begin with a checksum. They are not flushed, because they can be rebuilt."""

import msgspec
import xxhash

from lexmill.io.path import StoragePath, create_corruption_error

_CHECKSUM_BYTES = 8


def write_checked_bytes(path: StoragePath, data: bytes) -> None:
    """Write `data` atomically, after its checksum."""
    path.write_bytes(xxhash.xxh3_64_digest(data) + data)


def read_checked_bytes(path: StoragePath) -> bytes:
    """Return what `write_checked_bytes` wrote; raise `DamagedError` if it is missing or corrupt."""
    try:
        contents = path.read_bytes()
    except FileNotFoundError:
        raise create_corruption_error(path, "it is missing") from None
    data = contents[_CHECKSUM_BYTES:]
    if xxhash.xxh3_64_digest(data) != contents[:_CHECKSUM_BYTES]:
        raise create_corruption_error(path, "it does not match its own checksum")
    return data


def write_checked_json(path: StoragePath, value: object) -> None:
    write_checked_bytes(path, msgspec.json.encode(value))


def read_checked_json[T](path: StoragePath, value_type: type[T]) -> T:
    return msgspec.json.decode(read_checked_bytes(path), type=value_type)
