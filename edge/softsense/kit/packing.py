"""Archives and checksums that are the same for the same files, so that the installer knows a kit again."""

import io
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo


def pack(files: Mapping[str, bytes]) -> bytes:
    """Make a zip archive in which the files are sorted, and all have the same fixed date."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            archive.writestr(ZipInfo(name), files[name], ZIP_DEFLATED)
    return buffer.getvalue()


def checksums(files: Mapping[str, bytes]) -> bytes:
    """List the checksums in the form that `sha256sum --check` reads."""
    return "".join(f"{sha256(data).hexdigest()}  {name}\n" for name, data in files.items()).encode()


def write_tree(files: Mapping[str, bytes], folder: Path) -> None:
    """Write each file at its relative path below `folder`."""
    for name, data in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
