"""Each input's effect on the raw estimate, against one typical state of the plant.

The inputs are moved one at a time from their typical values to their real ones, and each is credited with what its
move changes. The effects therefore add up to the estimate, less the estimate for the typical state. Where inputs act
together, the order matters, so the result is averaged with that of the reverse order. This is the Shapley value
(Shapley, 1953) wherever no more than two inputs act together, at two forward passes for each input.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np

from softsense.arrays import Bools, Floats
from softsense.sensor.row_pipeline import Model


class ExplainedModel:
    """A `Model` whose outputs are those of `model`, and then the effects of the `tags` on each of its `estimates`.

    `estimates` are the columns of the outputs that hold one, and no estimate is below `minimum`.
    """

    def __init__(self, model: Model, tags: Sequence[str], estimates: slice, minimum: float | None) -> None:
        self._model = model
        self._trial = model.fresh()
        self._estimates = estimates
        self._minimum = -np.inf if minimum is None else minimum
        self._typical = np.array([model.typical[feature.tag] for feature in model.features])
        self._places = np.array([tags.index(feature.tag) for feature in model.features])
        self._inputs = len(tags)
        self.features = model.features
        self.terms = model.terms
        self.outputs = model.outputs + len(range(model.outputs)[estimates]) * len(tags)
        self.typical = model.typical

    def __call__(self, features: Floats) -> Floats:
        outputs = self._model(features)
        real = np.maximum(outputs[:, self._estimates], self._minimum)
        typical = np.broadcast_to(self._estimate(self._typical[None], np.array(True)), real.shape)
        splits = range(1, self._inputs)
        first_moved = [typical, *(self._estimate(features, self._places < split) for split in splits), real]
        last_moved = [real, *(self._estimate(features, self._places >= split) for split in splits), typical]
        effects = (np.diff(first_moved, axis=0) - np.diff(last_moved, axis=0)) / 2  # (inputs, rows, estimates)
        return np.hstack((outputs, effects.transpose(1, 2, 0).reshape(len(features), -1)))

    def fresh(self) -> "ExplainedModel":
        other = copy(self)
        other._model = self._model.fresh()
        other._trial = self._trial.fresh()
        return other

    def _estimate(self, features: Floats, is_real: Bools) -> Floats:
        """Give the (rows, estimates) for which only some features are real, and the others typical."""
        outputs = self._trial(np.where(is_real, features, self._typical))
        return np.maximum(outputs[:, self._estimates], self._minimum)
