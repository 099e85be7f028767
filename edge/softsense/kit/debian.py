"""Fetching armhf packages from a Debian mirror, on a desktop that has no apt."""

import io
import lzma
import re
import tarfile
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from softsense.errors import InputError

TIMEOUT = 60
AR_MAGIC, AR_HEADER = 8, 60  # bytes


class Mirror:
    def __init__(self, address: str, system: str) -> None:
        self._address = address.rstrip("/")
        try:
            self._index = "\n" + lzma.decompress(self._get(f"dists/{system}/main/binary-armhf/Packages.xz")).decode()
        except lzma.LZMAError:
            raise InputError(f"{address} gave no package list; give --debian the address of a Debian mirror.") from None

    def fetch(self, package: str, folder: Path) -> Path:
        if not (entry := re.search(rf"\nPackage: {re.escape(package)}\n.*?\n\n", self._index, re.DOTALL)):
            raise InputError(f"{self._address} has no {package} for armhf; give --debian another mirror.")
        fields = dict(re.findall(r"(?m)^(\w+): (.*)", entry[0]))
        data = self._get(fields["Filename"])
        if sha256(data).hexdigest() != fields["SHA256"]:
            raise InputError(f"{package} from {self._address} is damaged; try again, or give --debian another mirror.")
        path = folder / Path(fields["Filename"]).name
        path.write_bytes(data)
        return path

    def _get(self, path: str) -> bytes:
        try:
            with urlopen(f"{self._address}/{path}", timeout=TIMEOUT) as reply:
                return bytes(reply.read())
        except (OSError, ValueError, HTTPException) as error:
            raise InputError(
                f"{self._address}/{path} cannot be fetched: {error}. Check the network, and that --debian is the "
                "address of a Debian mirror."
            ) from None


def files_of(package: Path) -> dict[str, bytes]:
    """A package is an ar archive, one member of which is a tar of its files."""
    data, place = package.read_bytes(), AR_MAGIC
    while not data.startswith(b"data.tar", place):
        size = int(data[place + 48 : place + 58])
        place += AR_HEADER + size + size % 2
    return files_of_tar(data[place + AR_HEADER :])


def files_of_tar(data: bytes) -> dict[str, bytes]:
    """Each name is without its first folder."""
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        opened = ((member, archive.extractfile(member)) for member in archive if member.isfile())
        return {own.name.partition("/")[2]: file.read() for own, file in opened if file and ".." not in own.name}
