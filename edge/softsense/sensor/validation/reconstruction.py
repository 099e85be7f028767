"""Values for lost tags, worked out from the others.

Relations between tags drift. So a lost tag is not taken from their trained means, but from an anchor: where all the
tags stood just before the loss. It is that tag's anchor, plus what the others' changes since then say of its own.
"""

import numpy as np

from softsense.arrays import Arrays, Bools, Floats, Ints
from softsense.sensor.validation.cross_check import CrossCheck

ANCHOR_ROWS = 24  # enough to average out the instruments' noise
RECENT_ROWS = 96  # more than that, since a frozen tag was lost some rows before that showed


class Reconstructor:
    """Follows one series of rows of the validated tags. The cross-check knows those in `related_columns`."""

    def __init__(self, cross_check: CrossCheck, related_columns: Ints, tags: int) -> None:
        self._cross_check = cross_check
        self._related_columns = related_columns
        self._none_lost = np.zeros(len(related_columns), bool)
        self._recent_rows = np.full((RECENT_ROWS, tags), np.nan)
        self._lost = self._none_lost  # which related tags were lost in the newest row
        self._anchors = np.tile(cross_check.mean, (len(related_columns), 1))  # a row of them for each tag's newest loss

    def reconstruct(self, values: Floats, lost: Bools) -> tuple[Floats, Floats]:
        """Take the next (rows, tags) values, with NaN for all that cannot be trusted, and which cells are lost.

        Give a value for each lost cell, NaN where it cannot be told, and its standard error.
        """
        related = self._related_columns
        history = np.concatenate((self._recent_rows, values))[:, related]
        lost = lost[:, related]
        lost_before = self._lost
        self.add_rows(values)
        self._lost = lost[-1].copy()

        reconstructed = np.full(values.shape, np.nan)
        errors = np.zeros(values.shape)
        for tag in np.flatnonzero(lost.any(axis=0)).tolist():
            lost_rows = np.flatnonzero(lost[:, tag])
            loss_begins = lost[:, tag] & ~np.append(lost_before[tag], lost[:-1, tag])
            new_anchors = [self._anchor(history[row : row + RECENT_ROWS], tag) for row in np.flatnonzero(loss_begins)]
            anchors = np.array([self._anchors[tag], *new_anchors])[loss_begins.cumsum()[lost_rows]]
            self._anchors[tag] = anchors[-1]
            present = history[RECENT_ROWS + lost_rows]
            changes, standard_errors = self._cross_check.reconstruct(present - anchors, ~np.isnan(present))
            reconstructed[lost_rows, related[tag]] = (anchors + changes)[:, tag]
            errors[lost_rows, related[tag]] = standard_errors[:, tag]
        return reconstructed, errors

    def add_rows(self, values: Floats) -> None:
        """Take the next rows, if no tag is lost in them."""
        self._recent_rows = np.concatenate((self._recent_rows[len(values) :], values[-RECENT_ROWS:]))
        self._lost = self._none_lost

    def export_state(self) -> Arrays:
        return {"trail": self._recent_rows, "lost": self._lost, "anchors": self._anchors.copy()}

    def restore_state(self, state: Arrays) -> None:
        self._recent_rows = state["trail"]
        self._lost = state["lost"]
        self._anchors = state["anchors"].copy()

    def _anchor(self, rows: Floats, tag: int) -> Floats:
        """Give every tag's mean over the newest of these rows in which the lost tag still moved."""
        still_moved = ~np.isnan(rows[1:, tag]) & (rows[1:, tag] != rows[:-1, tag])
        rows = rows[1:][still_moved][-ANCHOR_ROWS:]
        counts = (~np.isnan(rows)).sum(axis=0)
        means: Floats = np.where(counts, np.nansum(rows, axis=0) / np.maximum(counts, 1), self._cross_check.mean)
        return means
