"""Fetching, through pip and its settings, the wheels that a target needs."""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from email import message_from_bytes
from importlib.util import find_spec
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple
from zipfile import ZipFile

from softsense.errors import InputError
from softsense.kit.requirements import Requirement, applicable_requirements, normalise_name
from softsense.kit.targets import Target

# A message repeats only the end of what pip said, which holds the cause.
MAX_PIP_LINES = 3
MAX_PIP_LINE_LENGTH = 200


class _Fetched(NamedTuple):
    request: str  # what pip was asked for, such as "numpy==2.1,>=1.24"
    wheel: Path


def pip(*arguments: str | Path, failure: str) -> None:
    """Run pip. If it fails, raise an `InputError` that starts with the text `failure`."""
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", "--no-input", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode == 0:
        return
    if find_spec("pip") is None:
        raise InputError(f"a kit is made with pip, which is missing. Run: {sys.executable} -m ensurepip")
    last_lines = done.stderr.strip().splitlines()[-MAX_PIP_LINES:]
    said = "\n".join(line[:MAX_PIP_LINE_LENGTH] for line in last_lines)
    raise InputError(f"{failure} pip said:\n{said}")


def fetch_wheels(
    roots: Iterable[Requirement],
    target: Target,
    pins: Mapping[str, str],
    supplied: Collection[str],
    local_wheels: Path | None,
    scratch: Path,
) -> list[Path]:
    """Download into `scratch` the wheels for `roots` and for all that they need on the target.

    Each round follows the requirements one level deeper. A wheel is fetched again if a new limit on its version has
    turned up. `pins` are further limits by name, `supplied` names the libraries that come from elsewhere, and
    `local_wheels` is a folder that pip searches besides its index.
    """
    versions: dict[str, set[str]] = defaultdict(set)
    extras: dict[str, set[str]] = defaultdict(set)
    fetched: dict[str, _Fetched] = {}
    seen: set[Requirement] = set()
    new = set(roots)
    while new:
        for requirement in new:
            if requirement.name not in supplied:
                versions[requirement.name] |= {requirement.versions, pins.get(requirement.name, "")} - {""}
                extras[requirement.name].update(requirement.extras)
        requests = {name: name + ",".join(sorted(limits)) for name, limits in versions.items()}
        due = [request for name, request in requests.items() if name not in fetched or fetched[name].request != request]
        for wheel in _download(due, target, local_wheels, scratch):
            name = normalise_name(wheel.name.split("-")[0])
            fetched[name] = _Fetched(requests[name], wheel)
        seen |= new
        required: set[Requirement] = set()
        for name, entry in fetched.items():
            required.update(applicable_requirements(_requirement_lines(entry.wheel), target.markers, extras[name]))
        new = {requirement for requirement in required - seen if requirement.name not in supplied}
    return [entry.wheel for entry in fetched.values()]


def _download(requests: list[str], target: Target, local_wheels: Path | None, scratch: Path) -> list[Path]:
    """Download one wheel for each request, without its dependencies."""
    if not requests:
        return []
    folder = Path(mkdtemp(dir=scratch))
    options = ["--implementation=cp", f"--python-version={target.python}"]
    options += [f"--platform={platform}" for platform in target.platforms]
    if local_wheels:
        options.append(f"--find-links={local_wheels}")
    failure = (
        f"a library for {target} could not be fetched. Check the network; or else leave out the extra "
        "that needs it, name one --os, or give its wheel with --wheels."
    )
    pip("download", "--no-deps", "--only-binary=:all:", "--dest", folder, *options, *requests, failure=failure)
    return list(folder.glob("*.whl"))


def _requirement_lines(wheel: Path) -> list[str]:
    with ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if name.partition("/")[2] == "METADATA")
        return message_from_bytes(archive.read(name)).get_all("Requires-Dist", [])
