"""The count of the estimates that a failed sink never got. It is kept on disk, so that a restart cannot hide them."""

import os
import struct
from contextlib import suppress
from pathlib import Path

FORMAT_VERSION = 1
_RECORD = struct.Struct("<BQ")  # the format's version, and the count


class LossCount:
    """The file is made at the start, and then overwritten in place, which a full disk still allows."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.at_start = 0
        try:
            version, count = _RECORD.unpack(path.read_bytes())
            self.at_start = count if version == FORMAT_VERSION else 0
        except (OSError, struct.error):
            self.save(0)

    def save(self, count: int) -> None:
        """A folder that cannot be written is reported by the gateway's state, so a failure is passed over here."""
        with suppress(OSError), os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:
            file.write(_RECORD.pack(FORMAT_VERSION, count))
