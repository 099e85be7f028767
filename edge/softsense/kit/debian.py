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

TIMEOUT = 60  # seconds for which a mirror may be silent
# A package is an ar archive: a fixed start, and then a header before each member.
AR_MAGIC_BYTES = 8
AR_HEADER_BYTES = 60
AR_SIZE_FIELD = slice(48, 58)  # in a header: the member's size in bytes, as decimal text


class Mirror:
    """The armhf packages of one Debian release. Making it downloads their list."""

    def __init__(self, address: str, system: str) -> None:
        self._address = address.rstrip("/")
        try:
            self._index = "\n" + lzma.decompress(self._get(f"dists/{system}/main/binary-armhf/Packages.xz")).decode()
        except lzma.LZMAError:
            raise InputError(f"{address} gave no package list; give --debian the address of a Debian mirror.") from None

    def fetch(self, package: str, folder: Path) -> Path:
        """Download a package into `folder`, check its checksum, and return its path."""
        entry = re.search(rf"\nPackage: {re.escape(package)}\n.*?\n\n", self._index, re.DOTALL)
        if not entry:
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


def files_of_package(package: Path) -> dict[str, bytes]:
    """Return the files that a Debian package installs, by path. They are in its member named data.tar."""
    data = package.read_bytes()
    position = AR_MAGIC_BYTES
    while not data.startswith(b"data.tar", position):
        header = data[position : position + AR_HEADER_BYTES]
        size = int(header[AR_SIZE_FIELD])
        position += AR_HEADER_BYTES + size + size % 2  # members are padded to an even length
    return files_of_tar(data[position + AR_HEADER_BYTES :])


def files_of_tar(data: bytes) -> dict[str, bytes]:
    """Return the plain files of a tar archive, by their paths without the first folder."""
    files = {}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for member in archive:
            file = archive.extractfile(member) if member.isfile() else None
            if file and ".." not in member.name:  # such a path could lead out of the folder that it is written to
                files[member.name.partition("/")[2]] = file.read()
    return files
