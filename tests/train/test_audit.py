"""`softsense audit`, checked against SciPy's statistics."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from peers.programs import softsense


@pytest.fixture
def files(tmp_path):
    """27 runs of 21 minutes, half an hour apart, over estimates a minute apart."""
    rng = np.random.default_rng(1)
    times = pd.date_range("2027-01-05", periods=830, freq="min")
    level = np.repeat([15.0, 150, 400], [270, 270, 290])
    values = level + np.repeat(rng.normal(0, 0.06, 83), 10) * level
    estimates = pd.DataFrame({"time": times, "value": values, "quality": "good"})
    runs = pd.DataFrame(
        {"time": times[5:815:30], "end": times[26:836:30][:27], "level": np.repeat(["low", "mid", "<i>"], 9)}
    )
    series = estimates.set_index("time").value
    runs["estimate"] = [
        series[(series.index > run.time) & (series.index <= run.end)].mean() for run in runs.itertuples()
    ]
    runs["value"] = runs.estimate * rng.normal(1.02, 0.02, 27)

    def audit(*options, status=0):
        estimates.to_csv(tmp_path / "estimates.csv", index=False)
        runs.drop(columns="estimate").to_csv(tmp_path / "runs.csv", index=False)
        done = softsense(
            "audit", "estimates.csv", "--reference", "runs.csv", "--json", *options, cwd=tmp_path, status=status
        )
        return json.loads(done.stdout) if status < 2 else done.stderr

    return estimates, runs, audit


def test_the_numbers_are_scipys(files, tmp_path):
    _, runs, audit = files
    outcome = audit("--per-ppm", "2.86", "--limit", "100")
    assert outcome["correlation"] == pytest.approx(stats.pearsonr(runs.value, runs.estimate).statistic)
    for level, (name, rows) in zip(outcome["levels"], runs.groupby("level", sort=False), strict=True):
        low, high = stats.ttest_rel(rows.value, rows.estimate).confidence_interval()
        assert (level["level"], level["runs"], level["biased"]) == (name, 9, low > 0)
        assert level["confidence_coefficient"] == pytest.approx((high - low) / 2)
        base = 100 if name == "low" else rows.value.mean()
        assert level["relative_accuracy"] == pytest.approx(100 * max(-low, high) / base)
        assert level["f"] == pytest.approx(stats.tvar(rows.estimate) / max(stats.tvar(rows.value), (5 * 2.86) ** 2))
        assert level["bias_factor"] == pytest.approx(rows.value.mean() / rows.estimate.mean() if low > 0 else 1)
        assert level["f_critical"] == pytest.approx(stats.f.isf(0.05, 8, 8))
    criteria = [level["criterion"].split()[-2:] for level in outcome["levels"]]
    assert criteria == [["2", "ppm"], ["of", "20%"], ["of", "10%"]]
    page = (tmp_path / "audit.html").read_text()
    assert "Passed." in page
    assert "<i>" not in page
    assert "&lt;i&gt;" in page


def test_an_inaccurate_level_and_a_run_that_was_not_good_each_fail_it(files):
    estimates, runs, audit = files
    runs.loc[runs.level == "mid", "value"] *= 1.15
    estimates.loc[10:14, "quality"] = "uncertain"
    assert audit(status=1)["failures"] == [
        "low has 8 of 9 runs with good estimates",
        "mid misses a relative accuracy of 10%",
    ]


@pytest.mark.parametrize(("estimate_sd", "status"), [(1.0, 0), (12.0, 1)])
def test_a_quiet_reference_fails_only_a_noisy_sensor_in_the_f_test(files, estimate_sd, status):
    estimates, runs, audit = files
    rng = np.random.default_rng(2)
    levels = np.repeat([110.0, 130, 150], 9)
    runs["value"] = levels + rng.normal(0, 0.3, 27)
    estimates["value"] = np.repeat(levels + rng.normal(0, estimate_sd, 27), 30)[np.minimum(np.arange(830), 809)]
    failures = audit(status=status)["failures"]
    assert any("F-test" in failure for failure in failures) == bool(status)


def test_the_span_sets_the_floor_of_the_references_deviation(files):
    _, _, audit = files
    assert audit("--per-ppm", "2.86", "--span", "1000")["levels"][0]["sd_reference"] == pytest.approx(30)


def test_no_run_is_passed_over(files):
    _, runs, audit = files
    runs["value"] = runs.value.astype(object).mask(runs.index == 3, "n/a")
    assert "runs.csv: line 5" in audit(status=2)


def test_a_forecast_is_audited_at_the_time_that_it_was_for(files):
    estimates, _, audit = files
    plain = audit("--per-ppm", "2.86")
    estimates["for_time"] = estimates.time
    estimates["time"] = estimates.time - pd.Timedelta("1h")
    assert audit("--per-ppm", "2.86") == plain
