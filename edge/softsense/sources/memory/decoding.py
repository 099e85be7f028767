"""Turning the bytes of a reply into the values of its tags."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softsense.arrays import Floats, Ints
from softsense.sources.faults import Fault, FaultKind
from softsense.sources.memory.tags import BCD_TYPES, Encoding, raw_code, stored_type

_NOT_FINITE = Fault(FaultKind.NOT_FINITE, "the device sent NaN or infinity", of_link=False)
_NOT_BCD = Fault(FaultKind.NOT_BCD, "the device sent a BCD digit above 9", of_link=False)


class _SameType(NamedTuple):
    """All the tags of one type, which are picked out of a reply in one step."""

    dtype: np.dtype[Any]  # big-endian
    is_bcd: bool
    indices: Ints  # shape (tags of this type,): which of the decoder's tags they are
    byte_positions: Ints  # shape (tags of this type, bytes in one value): where they lie, most significant first


class Decoder:
    """Decodes tags with these encodings, which start at these bytes of a reply."""

    def __init__(self, encodings: Sequence[Encoding], starts: Sequence[int]) -> None:
        self._scale = np.array([encoding.scale for encoding in encodings])
        self._offset = np.array([encoding.offset for encoding in encodings])
        self._bits = [(i, encoding.bit) for i, encoding in enumerate(encodings) if encoding.bit is not None]
        self._codes = [
            (i, {float(raw_code(code, encoding.type)): code for code in encoding.no_value})
            for i, encoding in enumerate(encodings)
            if encoding.no_value
        ]
        indices_by_type = defaultdict(list)
        for i, encoding in enumerate(encodings):
            indices_by_type[encoding.type].append(i)
        self._types = [
            _SameType(
                dtype=stored_type(type_name).newbyteorder(">"),
                is_bcd=type_name in BCD_TYPES,
                indices=np.array(indices),
                byte_positions=np.array([np.add(encodings[i].byte_positions, starts[i]) for i in indices]),
            )
            for type_name, indices in indices_by_type.items()
        ]
        self._used_bytes = np.array([byte for same in self._types for byte in same.byte_positions.flat], np.intp)

    def decode(self, content: bytes) -> tuple[Floats, dict[int, Fault]]:
        """Return the scaled values, of shape (tags,), and by its index the fault of each one that is NaN."""
        reply = np.frombuffer(content, np.uint8)
        raw = np.empty(len(self._scale))
        faults: dict[int, Fault] = {}
        with np.errstate(all="ignore"):  # devices do send signalling NaNs
            for dtype, is_bcd, indices, byte_positions in self._types:
                tag_bytes = reply.take(byte_positions)
                if is_bcd:
                    raw[indices] = _from_bcd(tag_bytes)
                    faults |= dict.fromkeys(indices[np.isnan(raw[indices])].tolist(), _NOT_BCD)
                else:
                    raw[indices] = tag_bytes.view(dtype)[:, 0]
            for i, bit in self._bits:
                raw[i] = (int(raw[i]) >> bit) & 1
            for i, codes in self._codes:
                if raw[i] in codes:
                    text = f"the device sent {codes[raw[i]]}, its code for no value"
                    faults[i] = Fault(FaultKind.NO_VALUE_CODE, text, of_link=False)
                    raw[i] = np.nan
            values: Floats = raw * self._scale + self._offset
        for i in (~np.isfinite(values)).nonzero()[0].tolist():
            values[i] = np.nan
            faults.setdefault(i, _NOT_FINITE)
        return values, faults

    def is_all_zero(self, content: bytes) -> bool:
        """Tell whether every byte of every tag is zero. The bytes between the tags do not count."""
        return not np.count_nonzero(np.frombuffer(content, np.uint8).take(self._used_bytes))


def _from_bcd(tag_bytes: NDArray[np.uint8]) -> Floats:
    """Turn bytes of shape (tags, bytes in one value) into numbers, with NaN where a digit is not decimal."""
    tens, ones = np.divmod(tag_bytes, 16)
    weights = 100.0 ** np.arange(tag_bytes.shape[1])[::-1]
    is_decimal = ((tens < 10) & (ones < 10)).all(axis=1)
    return np.where(is_decimal, (10.0 * tens + ones) @ weights, np.nan)
