"""The columns of a row: the tags that the pipeline reads, and after them any analyser's readings."""

from collections.abc import Mapping, Sequence

import numpy as np

from softsense.arrays import Arrays, Floats, Ints
from softsense.sensor.correction.analyser import Analyser
from softsense.sensor.modes import Codes, ModeDecoder
from softsense.sensor.rows import row_end
from softsense.sensor.spec import Grid, Mode


class RowColumns:
    """Makes those columns from samples of the `wired` tags, so that one buffer can reduce them all to rows."""

    def __init__(
        self, pipeline_tags: Sequence[str], analyser: Analyser | None, modes: Sequence[Mode], codes: Mapping[str, Codes]
    ) -> None:
        analyser_tags = analyser.tags if analyser else []
        decoded_tags = list(dict.fromkeys([*pipeline_tags, *analyser_tags]))
        self._analyser = analyser
        self._analyser_columns = np.array([decoded_tags.index(tag) for tag in analyser_tags], np.intp)
        self._decode_modes = ModeDecoder(decoded_tags, modes, codes)
        self.wired = self._decode_modes.wired
        self.of_pipeline = slice(len(pipeline_tags))

    def __call__(self, times: Ints, samples: Floats) -> Floats:
        """Take the next (samples,) stamps and (samples, wired) values, and give (samples, columns)."""
        decoded = self._decode_modes(samples)
        if self._analyser is None:
            return decoded
        readings = self._analyser.readings(times, decoded.take(self._analyser_columns, axis=1))
        return np.concatenate((decoded[:, self.of_pipeline], readings), axis=1)

    def export_state(self, buffer_state: Arrays, grid: Grid) -> dict[str, Arrays]:
        """Give the parts of a sensor's state that hold the buffer's samples. The analyser's has its open row."""
        if self._analyser is None:
            return {"samples": buffer_state}
        of_pipeline, readings = np.split(buffer_state["values"], [self.of_pipeline.stop], axis=-1)
        times = buffer_state["times"]
        closed_until, _ = buffer_state["marks"]
        is_unread = row_end(times, grid.period, grid.phase) > closed_until
        unread = {**buffer_state, "times": times[is_unread], "values": readings[is_unread]}
        return {
            "samples": {**buffer_state, "values": of_pipeline},
            "analyser": {**unread, **self._analyser.export_state()},
        }

    def restore_state(self, state: Mapping[str, Arrays]) -> Arrays:
        """Undo `export_state`, and give the buffer's state. Samples before the analyser's open row get no readings."""
        samples = state["samples"]
        if self._analyser is None:
            return samples
        readings = np.full((len(samples["times"]), self._analyser.reading_columns), np.nan)
        if "analyser" in state:
            self._analyser.restore_state(state["analyser"])
            saved = state["analyser"]["values"].reshape(-1, self._analyser.reading_columns)
            readings[len(readings) - len(saved) :] = saved
        return {**samples, "values": np.column_stack((samples["values"], readings))}
