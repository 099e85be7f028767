"""Operating modes. A PLC holds one code, and a model sees a tag of 1 or 0 for each mode, such as `Grade=HD`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from softsense.arrays import Floats
from softsense.errors import InputError
from softsense.sensor.spec import Mode
from softsense.tag_names import mode_word

Codes = Mapping[str, int]  # by the mode's word


class _Test(NamedTuple):
    """How one column is made from a code: it is 1 where the code is among `codes`, or if `inverted`, is not."""

    column: int
    codes: list[int]
    inverted: bool


class ModeDecoder:
    """Turns samples of `wired` tags into samples of the given `tags`. It keeps no state.

    Among the latter, a learned mode's own tag is its guard: 1 for a code that the model has not learned, and else 0.
    """

    def __init__(self, tags: Sequence[str], modes: Sequence[Mode], codes: Mapping[str, Codes]) -> None:
        learned = {mode.tag: mode.words for mode in modes}
        sources = list(tags)
        self._tests = []
        for name in dict.fromkeys([*learned, *codes]):
            for column, tag in enumerate(tags):
                word = mode_word(tag, name)
                if word is not None:
                    sources[column] = name
                    self._tests.append(_Test(column, _codes_of([word], name, codes), inverted=False))
                elif tag == name and name in learned:
                    self._tests.append(_Test(column, _codes_of(learned[name], name, codes), inverted=True))
        self.wired = tuple(dict.fromkeys(sources))
        self._source_columns = [self.wired.index(tag) for tag in sources]

    def __call__(self, samples: Floats) -> Floats:
        """Map (samples, wired) to (samples, tags). Where a code is missing, so is all that is made from it."""
        if not self._tests:
            return samples
        decoded = samples.take(self._source_columns, axis=1)
        for column, codes, inverted in self._tests:
            code = decoded[:, column]
            decoded[:, column] = np.where(np.isfinite(code), np.isin(code, codes, invert=inverted), np.nan)
        return decoded


def code_of(word: str, codes: Codes) -> int | None:
    """Give a mode's code. A word that is a whole number is its own code, unless another is given for it."""
    if word in codes:
        return codes[word]
    try:
        number = float(word)
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def _codes_of(words: Sequence[str], tag: str, codes: Mapping[str, Codes]) -> list[int]:
    found = []
    for word in words:
        code = code_of(word, codes.get(tag, {}))
        if code is None:
            raise InputError(
                f"the mode {word!r} of {tag!r} has no code; give the PLC's number for each mode in the sensor's "
                f'settings, as in modes."{tag}" = {{ "{word}" = 1 }}'
            )
        found.append(code)
    return found
