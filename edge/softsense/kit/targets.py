"""The boards and systems that a kit can serve."""

from dataclasses import dataclass
from typing import NamedTuple


class System(NamedTuple):
    """What a Debian release comes with."""

    python: str
    glibc: int  # the minor version: 36 means 2.36


BOARDS = {"aarch64": "aarch64", "armv7": "armv7l", "x86_64": "x86_64"}  # our name, and the one in a wheel's name
SYSTEMS = {"bookworm": System(python="3.11", glibc=36), "trixie": System(python="3.13", glibc=41)}
EXTRAS = ("lstm", "tflite", "opcua", "s7", "sparkplug", "signing", "metrics")
OLDEST_GLIBC = 17  # that of manylinux2014, the oldest standard with wheels for ARM


@dataclass(frozen=True)
class Target:
    """One of `BOARDS`, running one of `SYSTEMS`."""

    board: str
    system: str

    def __str__(self) -> str:
        return f"{self.system} on {self.board}"

    @property
    def python(self) -> str:
        return SYSTEMS[self.system].python

    @property
    def glibc(self) -> int:
        return SYSTEMS[self.system].glibc

    @property
    def platforms(self) -> list[str]:
        """The platform tags of the wheels that it can load, best first. pip infers none of these from another."""
        kinds = [f"manylinux_2_{minor}" for minor in range(self.glibc, OLDEST_GLIBC - 1, -1)]
        return [f"{kind}_{BOARDS[self.board]}" for kind in (*kinds, "manylinux2014", "linux")]

    @property
    def markers(self) -> dict[str, str]:
        """Its values of the environment markers of PEP 508."""
        return {
            "implementation_name": "cpython",
            "implementation_version": self.python,
            "os_name": "posix",
            "platform_machine": BOARDS[self.board],
            "platform_python_implementation": "CPython",
            "platform_system": "Linux",
            "python_full_version": f"{self.python}.2",
            "python_version": self.python,
            "sys_platform": "linux",
        }
