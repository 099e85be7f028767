"""`softsense init` drafts a config from models and an I/O list."""
