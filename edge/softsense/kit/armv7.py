"""The two libraries that have no wheel for 32-bit ARM: numpy is Debian's, and msgspec is cross-compiled here."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp

from softsense.errors import InputError
from softsense.kit.debian import Mirror, files_of_package, files_of_tar
from softsense.kit.packing import pack, write_tree
from softsense.kit.targets import Target
from softsense.kit.wheels import pip

SUPPLIED = ("numpy", "msgspec")
NUMPY_PACKAGES = ("python3-numpy", "libblas3", "liblapack3", "libgfortran5")
COMPILER = "ziglang==0.17.1"  # a C cross-compiler that pip installs on Windows, macOS and Linux
MAX_COMPILER_CHARACTERS = 600  # a message repeats only the end of what the compiler said


def fetch_libraries(target: Target, mirror_url: str, pins: Mapping[str, str], scratch: Path) -> list[Path]:
    """Return the paths, below `scratch`, of a zip archive of msgspec and of Debian's packages for numpy."""
    mirror = Mirror(mirror_url, target.system)
    folder = Path(mkdtemp(dir=scratch))
    python_files = files_of_package(mirror.fetch(f"libpython{target.python}-dev", folder))
    headers = {name: data for name, data in python_files.items() if name.startswith("usr/include/")}
    write_tree(headers, folder)
    msgspec = _build_msgspec(target, pins["msgspec"], folder, scratch / "compiler")
    return [msgspec, *(mirror.fetch(package, folder) for package in NUMPY_PACKAGES)]


def _build_msgspec(target: Target, pin: str, folder: Path, compiler: Path) -> Path:
    """Fetch, compile and pack msgspec in `folder`, which holds Python's headers. `pin` is like "==0.19.0"."""
    failure = "the means to compile msgspec for armv7 could not be fetched. Check the network."
    if not compiler.exists():
        pip("install", "--no-compile", "--target", compiler, COMPILER, failure=failure)
    pip("download", "--no-deps", "--no-binary=msgspec", "--dest", folder, f"msgspec{pin}", failure=failure)
    source = files_of_tar(next(folder.glob("msgspec-*.tar.gz")).read_bytes())
    package = {name.removeprefix("src/"): data for name, data in source.items() if name.startswith("src/msgspec/")}
    write_tree(package, folder)
    files = {name: data for name, data in package.items() if name.endswith(".py")}
    files["msgspec/_core.so"] = _compile_extension(target, folder, compiler)
    files["msgspec/LICENSE"] = source["LICENSE"]
    path = folder / f"msgspec-{pin.lstrip('=')}-{target.system}-armv7.zip"
    path.write_bytes(pack(files))
    return path


def _compile_extension(target: Target, folder: Path, compiler: Path) -> bytes:
    """Compile msgspec's C extension for the processor that Debian's armhf assumes, and return the library."""
    command = [sys.executable, "-m", "ziglang", "cc", "-target", f"arm-linux-gnueabihf.2.{target.glibc}"]
    command += ["-mcpu=generic+v7a+vfp3d16", "-O2", "-s", "-shared", "-fPIC", "-DNDEBUG"]
    command += [f"-Iusr/include/python{target.python}", "-Iusr/include", "msgspec/_core.c", "-o", "_core.so"]
    environment = os.environ | {"PYTHONPATH": str(compiler), "ZIG_GLOBAL_CACHE_DIR": str(compiler / "cache")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = done.stderr[-MAX_COMPILER_CHARACTERS:]
        raise InputError(f"msgspec does not compile for {target}; use a 64-bit system if you can.\n{said}")
    return (folder / "_core.so").read_bytes()
