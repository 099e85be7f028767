"""What a kit holds for this machine, checked against its checksums."""

import json
import sys
import sysconfig
from dataclasses import dataclass
from hashlib import file_digest, sha256
from pathlib import Path

from places import Refusal

# Python's own word, since a 32-bit system on a 64-bit kernel calls itself aarch64.
BOARDS = {"aarch64-linux-gnu": "aarch64", "arm-linux-gnueabihf": "armv7", "x86_64-linux-gnu": "x86_64"}
COPY_AGAIN = "Copy the whole kit to the stick again, and eject the stick before you pull it."


@dataclass(frozen=True)
class Contents:
    folder: Path
    name: str  # of the release that it makes: the same for the same files
    files: list[str]
    libraries: list[Path]


def read_kit(folder: Path) -> Contents:
    if not (folder / "SHA256SUMS").exists():
        raise Refusal(f"{folder} has no SHA256SUMS, so it is not a whole kit. Make one with `softsense kit`.")
    sums = (folder / "SHA256SUMS").read_bytes()
    digests = {line[66:]: line[:64] for line in sums.decode(errors="replace").splitlines()}
    # softsense.zip is the last line. Without it, the list has been cut short.
    for name in [*digests, "softsense.zip"]:
        if not _is_whole(folder / name, digests.get(name)):
            raise Refusal(f"{folder / name} is missing or damaged. {COPY_AGAIN}")
    kit = json.loads((folder / "kit.json").read_bytes())
    kind = sysconfig.get_config_var("MULTIARCH")
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    if kind not in BOARDS:
        raise Refusal(f"this machine is {kind}, and kits are for {', '.join(BOARDS.values())}. Install with pip.")
    if BOARDS[kind] != kit["board"]:
        raise Refusal(
            f"this kit is for {kit['board']}, but this system is {BOARDS[kind]}. "
            f"Make one with `softsense kit --board {BOARDS[kind]}`."
        )
    if python not in kit["libraries"]:
        raise Refusal(
            f"this kit is for Python {' and '.join(kit['libraries'])}, but this system has {python}. "
            "Make one without --os, which serves both Bookworm and Trixie."
        )
    libraries = [folder / name for name in ("softsense.zip", *kit["libraries"][python])]
    return Contents(folder, f"{kit['version']}-{sha256(sums).hexdigest()[:8]}-py{python}", list(digests), libraries)


def _is_whole(path: Path, digest: str | None) -> bool:
    try:
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest() == digest
    except (OSError, ValueError):
        return False
