"""Tells whether tags are still read in the same way, and so whether what a sensor learned from them still applies.

The state file holds these hashes. If the text that is hashed changes, every gateway loses its saved corrections.
"""

from hashlib import sha256
from typing import NamedTuple

from softsense.bundle import Bundle
from softsense.gateway.config.load import Config
from softsense.settings.toml import inline_table
from softsense.sources import device_identity

HASH_DIGITS = 16  # These 64 bits are enough to tell a few configs apart.


class TagFingerprint(NamedTuple):
    """Two hashes of how a sensor's tags are read."""

    inputs: str  # the addresses and scaling of the model's inputs; when these change, the correction is not kept
    all_tags: str  # the same of all its tags, and their devices; when these change, the history is not kept


NO_FINGERPRINT = TagFingerprint(inputs="", all_tags="")


def fingerprint_tags(config: Config, bundle: Bundle) -> TagFingerprint:
    used = [bundle.spec.wired_as(entry.tag) for entry in bundle.spec.used]
    inputs = [inline_table(config.tags[tag]) for tag in used if tag in config.tags]
    all_tags = [tag_identity(config, tag) for tag in bundle.spec.tags if tag in config.tags]
    return TagFingerprint(inputs=_hash(inputs), all_tags=_hash(all_tags))


def tag_identity(config: Config, tag: str) -> tuple[str, list[object]]:
    """Give what decides which number a tag has. A timeout or a password does not."""
    settings = config.tags[tag]
    return inline_table(settings), device_identity(config.sources[settings.source])


def _hash(description: object) -> str:
    return sha256(repr(description).encode()).hexdigest()[:HASH_DIGITS]
