"""Values for lost tags. Relations drift, so each is taken from where the tags stood just before the loss."""

from collections import deque

import numpy as np

from softsense.arrays import Arrays, Bools, Floats, Ints
from softsense.sensor.validation.cross_check import CrossCheck

ANCHOR_ROWS = 24  # enough to average out the instruments' noise
KEPT_ROWS = 96  # a frozen tag was lost some rows before that showed


class Reconstructor:
    """One lane's. Takes rows of the screened tags, of which the `related` ones are those of the relations."""

    def __init__(self, relations: CrossCheck, related: Ints, tags: int) -> None:
        self._relations, self._related, self._none_lost = relations, related, np.zeros(len(related), bool)
        self._trail = deque([np.full(tags, np.nan)] * KEPT_ROWS, KEPT_ROWS)
        self._lost, self._anchors = self._none_lost, np.tile(relations.mean, (len(related), 1))

    def note(self, values: Floats) -> None:
        """One row in which all is well."""
        self._trail.append(values)
        self._lost = self._none_lost

    def __call__(self, values: Floats, lost: Bools) -> tuple[Floats, Floats]:
        """With NaN for all that is not known: each lost cell's value, NaN if it cannot be told, and standard error."""
        trail, related = np.vstack((*self._trail, values)), self._related
        self._trail.extend(trail[-min(len(values), KEPT_ROWS) :].copy())
        trail, lost, before = trail[:, related], lost[:, related], self._lost
        self._lost, guesses, errors = lost[-1].copy(), np.full(values.shape, np.nan), np.zeros(values.shape)
        for tag in np.flatnonzero(lost.any(axis=0)).tolist():
            begins, rows = lost[:, tag] & ~np.append(before[tag], lost[:-1, tag]), np.flatnonzero(lost[:, tag])
            found = [self._anchor(trail[row : row + KEPT_ROWS], tag) for row in np.flatnonzero(begins)]
            anchors = np.array([self._anchors[tag], *found])[begins.cumsum()[rows]]
            self._anchors[tag], now = anchors[-1], trail[KEPT_ROWS + rows]
            moved, error = self._relations.guess(now - anchors, ~np.isnan(now))
            guesses[rows, related[tag]], errors[rows, related[tag]] = (anchors + moved)[:, tag], error[:, tag]
        return guesses, errors

    def export_state(self) -> Arrays:
        return {"trail": np.array(self._trail), "lost": self._lost, "anchors": self._anchors.copy()}

    def restore_state(self, state: Arrays) -> None:
        self._trail.extend(state["trail"])
        self._lost, self._anchors = state["lost"], state["anchors"].copy()

    def _anchor(self, rows: Floats, tag: int) -> Floats:
        """Every tag's mean over the newest rows in which this one still moved."""
        rows = rows[1:][~np.isnan(rows[1:, tag]) & (rows[1:, tag] != rows[:-1, tag])][-ANCHOR_ROWS:]
        counts, usual = (~np.isnan(rows)).sum(axis=0), self._relations.mean
        means: Floats = np.where(counts, np.nansum(rows, axis=0) / np.maximum(counts, 1), usual)
        return means
