"""The desktop commands. Each module has a click `command`, listed in `softsense.cli`."""
