"""The C snap7 server as a program. It must run with python-snap7 2.1 on its path, not the 3.x that the gateway uses.

    snap7_server.py PORT

Lines on standard input are "set AREA BYTE HEX", "stop" and "run".
"""

import ctypes
import sys

from snap7.server import Server
from snap7.type import SrvArea

AREAS = {
    "DB10": (SrvArea.DB, 10, 4000),
    "DB11": (SrvArea.DB, 11, 8),
    "M": (SrvArea.MK, 0, 256),
    "I": (SrvArea.PE, 0, 256),
    "Q": (SrvArea.PA, 0, 256),
}
MODES = {"stop": 4, "run": 8}


def main():
    server = Server(log=False)
    memory = {}
    for name, (area, number, size) in AREAS.items():
        memory[name] = (ctypes.c_uint8 * size)()
        server.register_area(area, number, memory[name])
    server.start_to("127.0.0.1", int(sys.argv[1]))
    print("listening", flush=True)
    for line in sys.stdin:
        command, *words = line.split()
        if command == "set":
            name, first, digits = words
            content = bytes.fromhex(digits)
            memory[name][int(first) : int(first) + len(content)] = content
        else:
            server.set_cpu_status(MODES[command])
        print("done", flush=True)


if __name__ == "__main__":
    main()
