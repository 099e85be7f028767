"""Random hidden units that look along a few given directions.

A wholly random direction through a hundred windows sees almost nothing. So each unit mixes a few of the directions
that a linear fit found to matter.
"""

from collections.abc import Sequence

import numpy as np

from softsense.arrays import Bools, Floats
from softsense.sensor.spec import Feature

DIRECTIONS_PER_UNIT = 3  # enough for tags to interact within a unit, and few enough that each still shows


def tag_masks(features: Sequence[Feature], tags: Sequence[str]) -> Bools:
    """Give a (tags, features) mask of the features that belong to each tag."""
    feature_tags = np.array([feature.tag for feature in features], dtype=object)
    return np.array([feature_tags == tag for tag in tags])


def mixed_weights(
    directions: Floats, gains: Floats, share_rng: np.random.Generator, choice_rng: np.random.Generator
) -> Floats:
    """Give (features, units) weights, each unit a random mix of a few of the (directions, features).

    The shares of a unit's mix have the length given in (units,) `gains`. Numbers are drawn unit by unit. With two
    separate generators, a smaller layer is therefore the start of a larger one.
    """
    mix = share_rng.normal(size=(len(gains), len(directions)))
    mix *= choice_rng.random(mix.shape).argsort(axis=1) < DIRECTIONS_PER_UNIT
    mix *= (gains / np.linalg.norm(mix, axis=1))[:, None]
    return (mix @ directions).T.copy()
