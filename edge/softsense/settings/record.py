"""The base of the records that are read from files."""

from msgspec import Struct


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    """A frozen record that refuses unknown keys, so that a misspelled key is never silently ignored."""
