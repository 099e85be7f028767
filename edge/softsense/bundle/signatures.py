"""Ed25519 signatures of a model's manifest, which holds the hash of everything else in the file."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from softsense.bundle import MANIFEST, SIGNATURE, Bundle
from softsense.errors import InputError


def make_key(private: Path, public: Path) -> None:
    key = Ed25519PrivateKey.generate()
    try:
        with public.open("xb") as file, open(private, "xb", opener=partial(os.open, mode=0o600)) as secret:
            secret.write(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
            file.write(key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo))
    except OSError as error:
        raise InputError(f"{error.filename} cannot be written: {error.strerror}.") from None


def signed(bundle: Bundle, key_file: Path) -> Bundle:
    with suppress(OSError, ValueError, TypeError, UnsupportedAlgorithm):
        key = pem.load_pem_private_key(key_file.read_bytes(), password=None)
        if isinstance(key, Ed25519PrivateKey):
            return replace(bundle, entries={**bundle.entries, SIGNATURE: key.sign(bundle.entries[MANIFEST])})
    raise InputError(f"{key_file} cannot be read as an unlocked Ed25519 private key; --new-key makes one.")


def check_signature(bundle: Bundle, key_files: Sequence[Path]) -> None:
    """Raise `InputError` unless one of these public keys signed the model."""
    keys = [_public_key(path) for path in key_files]
    for key in keys:
        with suppress(InvalidSignature):
            return key.verify(bundle.entries.get(SIGNATURE, b""), bundle.entries[MANIFEST])
    state = "signed by no trusted key" if SIGNATURE in bundle.entries else "not signed"
    raise InputError(f"model {bundle.id} is {state}; run `softsense sign` on it with a key in gateway.trusted_keys")


def _public_key(path: Path) -> Ed25519PublicKey:
    with suppress(OSError, ValueError, UnsupportedAlgorithm):
        key = pem.load_pem_public_key(path.read_bytes())
        if isinstance(key, Ed25519PublicKey):
            return key
    raise InputError(f"{path} cannot be read as an Ed25519 public key")
