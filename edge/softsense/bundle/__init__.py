"""The .model file: a sensor's spec and weights as plain data, with hashes and a self-test. See docs/model-file.md."""

import io
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import msgspec
import numpy as np

from softsense.arrays import Arrays
from softsense.bundle import archive, self_test
from softsense.bundle.manifest import FORMAT_VERSION, Manifest, Training, Version
from softsense.errors import InputError
from softsense.files import write_file
from softsense.models.ensemble import Ensemble
from softsense.sensor.row_pipeline import Model
from softsense.sensor.sensor import Sensor
from softsense.sensor.spec import Spec, Verdict
from softsense.sensor.upkeep import Upkeep
from softsense.times import format_duration

MANIFEST = "manifest.json"
MANIFEST_HASH = "manifest.sha256"
SIGNATURE = "manifest.ed25519"


@dataclass(frozen=True)
class Bundle:
    """A model that has passed its checks. Get one from `load` or `build`."""

    manifest: Manifest
    entries: Mapping[str, bytes]  # the files in its zip

    @property
    def spec(self) -> Spec:
        return self.manifest.sensor

    @cached_property
    def id(self) -> str:
        """Eight hex digits that change with anything in the file."""
        return _hash(self.entries[MANIFEST])[:8]

    def sensor(
        self,
        update_every: int | None = None,
        phase: int | None = None,
        upkeep: Upkeep | None = None,
        present: Container[str] | None = None,
        explain: bool = False,
    ) -> Sensor:
        """Make a sensor with no history. `phase` moves its grid. It asks for no guard or spare but those `present`."""
        absent = [] if present is None else [tag for tag in self.spec.tags if tag not in present]
        spec = (upkeep or Upkeep()).applied(self.spec, absent)
        training = self.manifest.training
        if spec.history is None and training:  # Format 1 has the history's stamps only there.
            spec = msgspec.structs.replace(spec, history=(training.first, training.last))
        return Sensor(spec, self.ensemble(), update_every, phase, upkeep, explain)

    def ensemble(self) -> Ensemble:
        return Ensemble(self.spec, self.member_arrays(), self.adaptation())

    def self_test(self, model: Model | None = None) -> None:
        """Raise `InputError` unless this machine computes the estimates that training did."""
        spread = max(float(arrays["y_scaling"][1]) for arrays in self.member_arrays())
        with np.errstate(all="ignore"):
            self_test.check_vectors(
                self.spec, model or self.ensemble(), _decode_arrays(self.entries, "self_test"), spread
            )

    def member_arrays(self) -> list[Arrays]:
        return [_decode_arrays(self.entries, f"members/{i}") for i in range(len(self.spec.members))]

    def adaptation(self) -> Arrays:
        return _decode_arrays(self.entries, "adaptation")

    def with_training(self, training: Training) -> "Bundle":
        return _seal(msgspec.structs.replace(self.manifest, training=training), self.entries)

    def with_verdicts(self, alone: Verdict, with_references: Verdict) -> "Bundle":
        spec = msgspec.structs.replace(self.spec, verdict=alone, verdict_with_references=with_references)
        return _seal(msgspec.structs.replace(self.manifest, sensor=spec), self.entries)

    def packed(self) -> bytes:
        """Give the content of its file."""
        return archive.pack(self.entries)

    def save(self, path: str | Path) -> None:
        write_file(Path(path), self.packed())


def build(
    spec: Spec, arrays: Sequence[Arrays], typical: Mapping[str, float] | None = None, adaptation: Arrays | None = None
) -> Bundle:
    """Bundle each member's arrays. The self-test's samples lie around the `typical` values of the tags."""
    entries = _encode_arrays(self_test.make_vectors(spec, Ensemble(spec, arrays), typical or {}), "self_test")
    entries |= _encode_arrays(adaptation or {}, "adaptation")
    for number, member_arrays in enumerate(arrays):
        entries |= _encode_arrays(member_arrays, f"members/{number}")
    hashes = {name: _hash(content) for name, content in entries.items()}
    return _seal(Manifest(FORMAT_VERSION, sensor=spec, training=None, hashes=hashes), entries)


def load(path: str | Path) -> Bundle:
    """Open a .model file, or raise `InputError` saying why it cannot be trusted."""
    try:
        return _verify(archive.unpack(Path(path)))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"{path} is refused: {error}.") from None


def check_successor(old: Bundle, new: Bundle) -> None:
    """Refuse a new model that estimates something else: SCADA takes a sensor's number to mean what it always has."""
    for before, after in zip(_meaning(old), _meaning(new), strict=True):
        if before != after and "" not in (before, after):  # A unit that is not stated agrees with any.
            raise InputError(
                f"model {new.id} has another target ({_describe_meaning(new)}) than model {old.id} "
                f"({_describe_meaning(old)}); to change what a sensor means, give its model another file name"
            )


def _meaning(bundle: Bundle) -> tuple[str, str, int]:
    return bundle.spec.output.tag, bundle.spec.output.unit, bundle.spec.horizon


def _describe_meaning(bundle: Bundle) -> str:
    tag, unit, horizon = _meaning(bundle)
    return f"{tag!r} in {unit!r}, {format_duration(horizon)} ahead"


def _seal(manifest: Manifest, entries: Mapping[str, bytes]) -> Bundle:
    """Put the manifest in, and read the result back as a gateway would."""
    content = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
    return _verify({**entries, MANIFEST: content, MANIFEST_HASH: _hash(content).encode()})


def _verify(entries: Mapping[str, bytes]) -> Bundle:
    """Check the hashes and run the self-test."""
    bundle = Bundle(_read_manifest(entries), entries)
    hashed = entries.keys() - {MANIFEST, MANIFEST_HASH, SIGNATURE}
    differing = {(name, _hash(entries[name])) for name in hashed} ^ set(bundle.manifest.hashes.items())
    if differing:
        raise _altered(min(differing)[0])
    try:
        bundle.self_test()
    except InputError:
        raise
    except Exception as error:  # numpy has a different complaint for each way that an array can be misshapen
        raise InputError(f"its arrays do not fit its manifest ({error!r}); train the model again") from None
    return bundle


def _read_manifest(entries: Mapping[str, bytes]) -> Manifest:
    if MANIFEST not in entries:
        raise InputError(f"it has no {MANIFEST}, so it is not a softsense model")
    try:
        version = msgspec.json.decode(entries[MANIFEST], type=Version).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"it has the newer format {version}, and this softsense reads up to {FORMAT_VERSION}; upgrade softsense"
            )
        if entries.get(MANIFEST_HASH) != _hash(entries[MANIFEST]).encode():
            raise _altered(MANIFEST)
        return msgspec.json.decode(entries[MANIFEST], type=Manifest)
    except (msgspec.MsgspecError, RecursionError, UnicodeError) as error:
        raise InputError(f"its {MANIFEST} is not valid ({error}); copy the file again, or train again") from None


def _altered(name: str) -> InputError:
    return InputError(f"it was altered after training: {name!r} does not match its hash; copy the file again")


def _hash(content: bytes) -> str:
    return sha256(content).hexdigest()


def _encode_arrays(arrays: Arrays, folder: str) -> dict[str, bytes]:
    """A name with a suffix of its own, such as a TFLite graph's, is a file held as an array of bytes."""
    entries = {}
    for name, array in arrays.items():
        if "." in name:
            entries[f"{folder}/{name}"] = array.tobytes()
        else:
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            entries[f"{folder}/{name}.npy"] = buffer.getvalue()
    return entries


def _decode_arrays(entries: Mapping[str, bytes], folder: str) -> Arrays:
    arrays = {}
    for path, content in entries.items():
        if not path.startswith(f"{folder}/"):
            continue
        name = path.removeprefix(f"{folder}/")
        if name.endswith(".npy"):
            arrays[name.removesuffix(".npy")] = np.lib.format.read_array(io.BytesIO(content))
        else:
            arrays[name] = np.frombuffer(content, np.uint8)
    return arrays
