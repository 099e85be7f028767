"""The boards and systems that a kit can serve."""

from dataclasses import dataclass

BOARDS = {"aarch64": "aarch64", "armv7": "armv7l", "x86_64": "x86_64"}  # and how a wheel's name says each
SYSTEMS = {"bookworm": ("3.11", 36), "trixie": ("3.13", 41)}  # its Python, and the minor version of its glibc
EXTRAS = ("lstm", "tflite", "opcua", "sparkplug", "signing", "metrics")
OLDEST_GLIBC = 17


@dataclass(frozen=True)
class Target:
    board: str
    system: str

    def __str__(self) -> str:
        return f"{self.system} on {self.board}"

    @property
    def python(self) -> str:
        return SYSTEMS[self.system][0]

    @property
    def glibc(self) -> int:
        return SYSTEMS[self.system][1]

    @property
    def platforms(self) -> list[str]:
        """The wheels that it can load, best first. pip infers none of these from another."""
        kinds = [f"manylinux_2_{minor}" for minor in range(self.glibc, OLDEST_GLIBC - 1, -1)]
        return [f"{kind}_{BOARDS[self.board]}" for kind in (*kinds, "manylinux2014", "linux")]

    @property
    def markers(self) -> dict[str, str]:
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
