"""The default model, on plants whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import gmean
from sklearn.linear_model import ARDRegression

from made_up import late, planted, table, wander
from softsense.bundle import archive
from softsense.models import load_forward
from softsense.sensor.spec import Feature
from softsense.times import HOUR, SECOND
from softsense_train import Recipe, predict, train
from softsense_train.dataset.prepare import prepare
from softsense_train.numerics.ard import fit_relevance, independent_rows
from softsense_train.numerics.metrics import rmse
from softsense_train.selection.choose import choose_inputs
from softsense_train.selection.dead_times import DeadTime
from softsense_train.selection.extra_inputs import extra_features
from softsense_train.training.validation import small_sample_factor


def test_the_evidence_fades_useless_tags_and_agrees_with_scikit_learn_on_the_rest():
    rng = np.random.default_rng(0)
    x, features = rng.normal(size=(600, 24)), [Feature(f"t{i // 3}", i % 3, 1) for i in range(24)]
    y = x[:, :6] @ [2, 1, 0.5, -1, -0.5, 0.3] + rng.normal(0, 0.5, 600)
    found = fit_relevance(x, y, features)
    np.testing.assert_allclose(found.weights[:6], ARDRegression().fit(x, y).coef_[:6], atol=0.02)
    assert np.abs(found.weights[6:]).sum() < np.abs(np.linalg.lstsq(x, y, rcond=None)[0][6:]).sum() / 2


@pytest.mark.parametrize(("keep", "most", "least"), [(0, 4000, 3500), (0.95, 400, 80)])
def test_errors_that_resemble_each_other_count_for_fewer_rows(keep, most, least):
    assert least < independent_rows(wander(np.random.default_rng(0), 4000, keep)) <= most


@pytest.mark.parametrize("keep", [0, 0.9])
def test_the_allowance_for_few_independent_errors_brings_the_cover_nearer_to_95_percent(keep):
    rng = np.random.default_rng(0)
    runs = [wander(rng, 1200, keep)[100:] for _ in range(400)]
    plain, allowed = (
        np.mean([np.abs(run[100:]) < 1.96 * np.sqrt(np.mean(run[:100] ** 2)) * more(run[:100]) for run in runs])
        for more in (lambda _: 1, small_sample_factor)
    )
    assert plain < allowed == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize(("sure", "finds_it"), [(0.3, True), (1.0, False)])
def test_the_second_opinion_does_not_share_a_doubtful_dead_time(sure, finds_it):
    dataset = prepare(planted(lags=(3, 2, 1)), Recipe(target="y"))
    selection = choose_inputs(dataset)
    mistaken = replace(selection, dead_times={**selection.dead_times, "a": DeadTime(55, sure)})
    delays = [feature.delay for feature in extra_features(dataset, mistaken) if feature.tag == "a"]
    assert (30 * SECOND in delays) == finds_it


def multiplying(seed):
    """Effects multiply, as they do on a concentration, and one tag acts through a slow lag."""
    rng = np.random.default_rng(seed)
    tags = {name: wander(rng, 4000, 0.9) for name in ("a", "b", "c", "idle0", "idle1", "idle2")}
    slow = np.convolve(tags["b"], 0.9 ** np.arange(30) / 10)[:4000]
    y = 20 * np.exp(0.35 * late(tags["a"], 4) - 0.4 * slow + 0.2 * tags["c"] + rng.normal(0, 0.02, 4000))
    return table(tags | {"y": y})


def later_errors(history, model):
    """Give the errors on every row after the training rows, the peaks beyond all training among them."""
    bundle = train(history[:1500], Recipe(target="y", model=model)).bundle
    return predict(bundle, history).value[1500:] - history.values[1500:, -1]


@pytest.mark.slow
def test_over_many_plants_it_beats_its_first_family_alone_and_has_little_bias():
    ratios = []
    for seed in range(10):
        history = multiplying(seed)
        errors = later_errors(history, "auto")
        ratios.append(rmse(errors) / rmse(later_errors(history, "relm")))
        assert abs(errors.mean()) < 0.01 * history.values[:, -1].mean()
    assert gmean(ratios) < 0.9


def test_it_mixes_families_and_takes_no_idle_tag_into_a_small_file():
    bundle = train(multiplying(1)[:1500], Recipe(target="y")).bundle
    assert [entry.tag for entry in bundle.spec.selected] == ["a", "b", "c"]
    assert "ard" in {member.family for member in bundle.spec.members}
    assert sum(member.weight for member in bundle.spec.members) == pytest.approx(1)
    assert len(archive.pack(bundle.entries)) < 2e6


def test_a_budget_decides_the_members_and_the_clock_does_not():
    history = planted(rows=500, useless=0)
    quick, fine = (train(history, Recipe(target="y", budget=budget)).bundle.spec.members for budget in (SECOND, HOUR))
    assert {member.family for member in quick} == {"relm"}
    assert sum(member.family == "ard" for member in fine) == 6


def test_its_networks_run_as_one_and_give_what_each_would():
    bundle = train(multiplying(1)[:600], Recipe(target="y")).bundle
    features = np.random.default_rng(0).normal(size=(50, len(bundle.spec.features)))
    together = bundle.ensemble().by_member(features)
    for i, (member, arrays) in enumerate(zip(bundle.spec.members, bundle.member_arrays(), strict=True)):
        x = features[:, [bundle.spec.features.index(feature) for feature in member.features]]
        alone = load_forward(member.family, member.settings, arrays)(
            (x - arrays["x_scaling"][0]) / arrays["x_scaling"][1]
        )
        np.testing.assert_allclose(together[:, i], alone * arrays["y_scaling"][1] + arrays["y_scaling"][0], atol=1e-9)
