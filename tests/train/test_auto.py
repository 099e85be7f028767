"""The default model, on plants whose truth is known."""

import numpy as np
import pytest
from sklearn.linear_model import ARDRegression

from made_up import late, planted, table, wander
from softsense.bundle import archive
from softsense.models import load_forward
from softsense.sensor.spec import Feature
from softsense.times import HOUR, SECOND
from softsense_train import Recipe, predict, train
from softsense_train.numerics.ard import fit_relevance, independent_rows
from softsense_train.training.ensemble import small_sample_factor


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


@pytest.fixture(scope="module")
def multiplying():
    """Effects multiply, as they do on a concentration, and one tag acts through a slow lag."""
    rng = np.random.default_rng(1)
    tags = {name: wander(rng, 4000, 0.9) for name in ("a", "b", "c", "idle0", "idle1", "idle2")}
    slow = np.convolve(tags["b"], 0.9 ** np.arange(30) / 10)[:4000]
    y = 20 * np.exp(0.35 * late(tags["a"], 4) - 0.4 * slow + 0.2 * tags["c"] + rng.normal(0, 0.02, 4000))
    return table(tags | {"y": y})


def test_it_beats_its_first_family_alone_with_no_idle_tag_in_a_small_file(multiplying):
    blend, relm = (train(multiplying[:1500], Recipe(target="y", model=name)).bundle for name in ("auto", "relm"))
    truth = multiplying.values[1500:, -1]
    familiar = truth <= multiplying.values[:1500, -1].max()  # a few peaks beyond all training would decide alone
    errors = [np.std((predict(own, multiplying).value[1500:] - truth)[familiar]) for own in (blend, relm)]
    assert errors[0] < 0.9 * errors[1]
    assert [entry.tag for entry in blend.spec.selected] == ["a", "b", "c"]
    assert "ard" in {member.family for member in blend.spec.members}
    assert sum(member.weight for member in blend.spec.members) == pytest.approx(1)
    assert len(archive.pack(blend.entries)) < 2e6


def test_a_budget_decides_the_members_and_the_clock_does_not():
    history = planted(rows=500, useless=0)
    quick, fine = (train(history, Recipe(target="y", budget=own)).bundle.spec.members for own in (SECOND, HOUR))
    assert {member.family for member in quick} == {"relm"}
    assert sum(member.family == "ard" for member in fine) == 6


def test_its_networks_run_as_one_and_give_what_each_would(multiplying):
    bundle = train(multiplying[:600], Recipe(target="y")).bundle
    features = np.random.default_rng(0).normal(size=(50, len(bundle.spec.features)))
    together = bundle.blend().by_member(features)
    for i, (member, arrays) in enumerate(zip(bundle.spec.members, bundle.member_arrays(), strict=True)):
        own = features[:, [bundle.spec.features.index(feature) for feature in member.features]]
        alone = load_forward(member.family, member.settings, arrays)(
            (own - arrays["x_scaling"][0]) / arrays["x_scaling"][1]
        )
        np.testing.assert_allclose(together[:, i], alone * arrays["y_scaling"][1] + arrays["y_scaling"][0], atol=1e-9)
