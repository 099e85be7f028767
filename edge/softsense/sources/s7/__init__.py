"""Siemens S7 controllers, read over their own protocol."""
