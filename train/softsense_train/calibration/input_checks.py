"""Learning the checks that depend on which inputs a model has, and what each input can do to the estimate."""

from collections.abc import Sequence

from msgspec.structs import replace

from softsense.arrays import Floats
from softsense.models.ensemble import Ensemble
from softsense.sensor.expression import condition_tags
from softsense.sensor.spec import Input, Relation, Spec
from softsense_train.calibration.cross_check import MAX_RELATION_ROWS, choose_spares, learn_relations
from softsense_train.calibration.gains import measured_gains
from softsense_train.dataset.dataset import Dataset
from softsense_train.numerics.ranges import within

GAIN_ROWS = 100  # A gain only sizes an interval, so a rough mean will do.


def with_input_checks(
    spec: Spec, model: Ensemble, features: Floats, dataset: Dataset, candidates: Sequence[str]
) -> Spec:
    """Give the spec with its spares, relations, gains and `running_when`.

    `features` is a (rows, spec.features) sample of the history. Spares are chosen among the `candidates`.
    """
    spares, relations = _learn_cross_check(spec, dataset, candidates)
    gains = measured_gains(spec, model, features[:: len(features) // GAIN_ROWS + 1])
    inputs = [replace(entry, gain=gains.get(entry.tag, 0.0)) for entry in (*spec.inputs, *spares)]

    running_when = dataset.recipe.running_when
    if dataset.off_plc.intersection(condition_tags(running_when)):  # A gateway could not test it.
        running_when = None
    return replace(spec, inputs=tuple(inputs), relations=relations, running_when=running_when)


def _learn_cross_check(
    spec: Spec, dataset: Dataset, candidates: Sequence[str]
) -> tuple[list[Input], tuple[Relation, ...]]:
    """Give the spares, and the relations among them and the measured inputs."""
    measured = [entry.tag for entry in spec.used if entry.expression is None]
    unsuitable = {*dataset.expressions, *spec.guards, *dataset.own_past, *dataset.mode_tags}
    offered = dataset.inputs([tag for tag in dict.fromkeys([*measured, *candidates]) if tag not in unsuitable])
    ranges = {entry.tag: (entry.low, entry.high) for entry in offered}
    checked = [tag for tag in measured if tag in ranges]

    stride = len(dataset.rows) // MAX_RELATION_ROWS + 1
    spare_tags = choose_spares({tag: within(dataset.running(tag)[::stride], ranges[tag]) for tag in ranges}, checked)
    relations = learn_relations({tag: within(dataset.running(tag), ranges[tag]) for tag in (*checked, *spare_tags)})
    if not relations:
        return [], ()
    return [replace(entry, spare=True) for entry in offered if entry.tag in spare_tags], relations
