"""Modbus sources, over TCP, a serial line or a serial server."""
