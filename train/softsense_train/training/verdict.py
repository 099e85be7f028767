"""The verdict on a model: whether it has shown skill, against baselines that have the same advantages.

Skill is the share of the best baseline's RMSE that the model removes, on rows that neither had seen. There are two
verdicts: one for a sensor that runs alone, and one for a sensor that references correct.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from softsense.arrays import Floats
from softsense.sensor.spec import Verdict
from softsense_train.evaluation.corrected import REFERENCE_EVERY
from softsense_train.evaluation.unseen import UnseenRows
from softsense_train.numerics.metrics import rmse

MIN_SKILL = 0.05  # Choosing among many tags yields this much by luck.
USABLE_SKILL = 0.25

# A drifting target can be matched by luck with any slow tag, and then gives skill by luck too. But no luck makes the
# estimate's changes follow the target's, since there are many of those. This is the test of Granger and Newbold (1974).
CHANGE_ROWS = (1, 2, 4, 8, 16)
# The squared t statistic of that correlation must pass this many times the log of the rows, much as in Schwarz's
# criterion. A long history has more lengths and more tags in which to find a chance match, and can bear a harder test.
MIN_T_SQUARED_PER_LOG_ROW = 1.75

BIAS_GAINS = (0.1, 0.3, 0.6, 1.0)  # With the last, a baseline just holds the last reference.


@dataclass(frozen=True)
class Verdicts:
    skill: float
    alone: Verdict
    skill_with_references: float
    with_references: Verdict
    follows: bool = True  # whether the estimate's changes clearly go with the target's

    def shortfall(self) -> str | None:
        """Say which test a model without skill has failed, since the test data alone may show it winning."""
        if self.alone != "no_skill":
            return None
        if self.skill >= MIN_SKILL and not self.follows:
            return (
                "The estimate does not follow the target's ups and downs. It matches only the target's slow drift, "
                "as any slow tag may by chance. The causes of the target are probably not among these tags."
            )
        outcome = f"{self.skill:.0%} less" if self.skill > 0 else f"{-self.skill:.0%} more"
        return (
            f"In cross-validation and on the test data together, its error without references was {outcome} than the "
            f"best baseline's. Skill needs {MIN_SKILL:.0%} less. The causes of the target may not be among these tags."
        )


NO_VERDICTS = Verdicts(0.0, "no_skill", 0.0, "no_skill")


def judge(folds: list[UnseenRows], test: UnseenRows | None = None) -> Verdicts:
    """Judge by the validation folds and the test rows together. A model that loses on the test rows is not usable."""
    tests = [test] if test is not None and len(test) else []
    everything = [*folds, *tests]
    rows = sum(len(part) for part in everything)
    follows = _change_t_statistic(everything) ** 2 >= MIN_T_SQUARED_PER_LOG_ROW * math.log(rows)
    skill = _skill_alone(everything)
    skill_with_references = _skill_with_references(everything)
    return Verdicts(
        skill=skill,
        alone=_verdict(skill, follows, loses_test=bool(tests) and _skill_alone(tests) < 0),
        skill_with_references=skill_with_references,
        with_references=_verdict(
            skill_with_references, follows, loses_test=bool(tests) and _skill_with_references(tests) < 0
        ),
        follows=follows,
    )


def _verdict(skill: float, follows: bool, *, loses_test: bool) -> Verdict:
    if skill < MIN_SKILL or not follows:
        return "no_skill"
    return "usable" if skill >= USABLE_SKILL and not loses_test else "weak"


def _skill(model_rmse: float, baseline_rmse: float) -> float:
    return 1 - model_rmse / max(baseline_rmse, 1e-12)


def _skill_alone(parts: list[UnseenRows]) -> float:
    model_rmse = rmse(np.concatenate([part.errors for part in parts]))
    baseline_rmse = min(
        rmse(np.concatenate([part.baselines[name] - part.measured for part in parts])) for name in parts[0].baselines
    )
    return _skill(model_rmse, baseline_rmse)


def _skill_with_references(parts: list[UnseenRows]) -> float:
    """Correct the model and each baseline by the same references, each with the bias update that suits it best."""

    def corrected_rmse(errors: list[Floats]) -> float:
        return min(
            rmse(np.concatenate([_after_bias_update(*pair, gain) for pair in zip(parts, errors, strict=True)]))
            for gain in (0.0, *BIAS_GAINS)
        )

    baseline_rmse = min(
        corrected_rmse([part.baselines[name] - part.measured for part in parts]) for name in parts[0].baselines
    )
    return _skill(corrected_rmse([part.errors for part in parts]), baseline_rmse)


def _after_bias_update(part: UnseenRows, errors: Floats, gain: float) -> Floats:
    """Give the errors that are left when each reference moves a bias by `gain` of the error that it shows."""
    _, reference_places = np.unique((part.rows - part.rows[0]) // REFERENCE_EVERY, return_index=True)
    biases = np.append(0.0, lfilter([gain], [1, gain - 1], errors[reference_places]))
    references_before = reference_places.searchsorted(np.arange(len(errors)))
    left: Floats = errors - biases[references_before]
    return left


def _change_t_statistic(parts: list[UnseenRows]) -> float:
    """Give how clearly the estimate's changes go with the target's, at the length of change that shows it best.

    Changes that overlap are not independent, so only one in each length counts.
    """
    best = 0.0
    for rows in CHANGE_ROWS:
        measured = np.concatenate([part.measured[rows:] - part.measured[:-rows] for part in parts])
        estimated = measured + np.concatenate([part.errors[rows:] - part.errors[:-rows] for part in parts])
        if len(measured) > rows and np.ptp(measured) > 0 and np.ptp(estimated) > 0:
            correlation = min(float(np.corrcoef(measured, estimated)[0, 1]), 1 - 1e-12)
            best = max(best, correlation * np.sqrt(len(measured) / rows / (1 - correlation**2)))
    return best
