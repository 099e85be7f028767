"""The two libraries that have no wheel for 32-bit ARM: numpy is Debian's, and msgspec is cross-compiled here."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import mkdtemp

from softsense.errors import InputError
from softsense.kit.debian import Mirror, files_of, files_of_tar
from softsense.kit.packing import pack
from softsense.kit.targets import Target
from softsense.kit.wheels import pip

SUPPLIED = ("numpy", "msgspec")
NUMPY = ("python3-numpy", "libblas3", "liblapack3", "libgfortran5")
COMPILER = "ziglang==0.17.1"  # a C cross-compiler that pip installs on Windows, macOS and Linux


def fetch_libraries(target: Target, address: str, pins: Mapping[str, str], scratch: Path) -> list[Path]:
    mirror, folder = Mirror(address, target.system), Path(mkdtemp(dir=scratch))
    headers = files_of(mirror.fetch(f"libpython{target.python}-dev", folder))
    _write({name: data for name, data in headers.items() if name.startswith("usr/include/")}, folder)
    msgspec = _build_msgspec(target, pins["msgspec"], folder, scratch / "compiler")
    return [msgspec, *(mirror.fetch(package, folder) for package in NUMPY)]


def _build_msgspec(target: Target, version: str, folder: Path, compiler: Path) -> Path:
    failure = "the means to compile msgspec for armv7 could not be fetched. Check the network."
    if not compiler.exists():
        pip("install", "--no-compile", "--target", compiler, COMPILER, failure=failure)
    pip("download", "--no-deps", "--no-binary=msgspec", "--dest", folder, f"msgspec{version}", failure=failure)
    source = files_of_tar(next(folder.glob("msgspec-*.tar.gz")).read_bytes())
    package = {name.removeprefix("src/"): data for name, data in source.items() if name.startswith("src/msgspec/")}
    _write(package, folder)
    words = [sys.executable, "-m", "ziglang", "cc", "-target", f"arm-linux-gnueabihf.2.{target.glibc}"]
    words += ["-mcpu=generic+v7a+vfp3d16", "-O2", "-s", "-shared", "-fPIC", "-DNDEBUG"]
    words += [f"-Iusr/include/python{target.python}", "-Iusr/include", "msgspec/_core.c", "-o", "_core.so"]
    environment = os.environ | {"PYTHONPATH": str(compiler), "ZIG_GLOBAL_CACHE_DIR": str(compiler / "cache")}
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise InputError(
            f"msgspec does not compile for {target}; use a 64-bit system if you can.\n{done.stderr[-600:]}"
        )
    files = {name: data for name, data in package.items() if name.endswith(".py")}
    files |= {"msgspec/_core.so": (folder / "_core.so").read_bytes(), "msgspec/LICENSE": source["LICENSE"]}
    path = folder / f"msgspec-{version.lstrip('=')}-{target.system}-armv7.zip"
    path.write_bytes(pack(files))
    return path


def _write(files: Mapping[str, bytes], folder: Path) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
