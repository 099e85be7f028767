"""The zip under a .model file: named entries, read within limits, and written the same way every time."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from softsense.errors import InputError

MAX_BYTES = 128 * 2**20  # packed, and unpacked
MAX_ENTRIES = 2_000


def pack(entries: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # a bare ZipInfo has a fixed date
    return buffer.getvalue()


def unpack(path: Path) -> dict[str, bytes]:
    _check_size(path.stat().st_size)
    content = path.read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            listed = archive.infolist()
            _check_size(sum(entry.file_size for entry in listed))
            if len(listed) > MAX_ENTRIES:
                raise InputError(f"it is too large: {len(listed):,} entries, and the limit is {MAX_ENTRIES:,}")
            return {entry.filename: _read(archive, entry) for entry in listed}
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError):
        raise InputError("it is cut short, damaged or not a softsense model; copy it again") from None


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    # Only these two methods are unpacked no further than the length asked for.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile
    with archive.open(entry) as file:
        return file.read(entry.file_size)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"it is too large for a model: {size // 2**20:,} MiB, and the limit is {MAX_BYTES // 2**20}")
