"""`softsense reconcile` finds planted faults in a gateway's tags and clock."""

import json
from dataclasses import replace

import numpy as np
import pytest

from peers.programs import softsense
from softsense import InputError
from softsense_train import read, simulate
from softsense_train.tools.reconcile.matching import reconcile


@pytest.fixture(scope="module")
def plant():
    """Two hours of seconds."""
    return simulate("boiler", 7200, 1000, seed=2).table


@pytest.mark.parametrize("rows", ["means", "snapshots"])
@pytest.mark.parametrize("ahead", [0, 47, -3600])
def test_swapped_tags_a_wrong_scale_and_the_clock_are_found(plant, tmp_path, rows, ahead):
    blocks = plant.values[1:7191].reshape(-1, 10, len(plant.tags))
    values = blocks.mean(axis=1) if rows == "means" else blocks[:, -1]
    replace(plant, times=plant.times[10:7191:10], values=values).save(tmp_path / "historian.csv")
    names = {"overfire_air": "burner_tilt", "burner_tilt": "overfire_air"}
    values = plant.columns([names.get(tag, tag) for tag in plant.tags]) * [1, 1, 1, 10, 1, 1, 1, 1, 1, 1]
    replace(plant, times=plant.times + 1000 * ahead, values=values)[3000:3600].save(tmp_path / "recording.csv")
    done = softsense("reconcile", "recording.csv", "historian.csv", "--json", cwd=tmp_path, status=1)
    outcome = json.loads(done.stdout)
    assert (outcome["clock_offset_s"], outcome["clock_agrees"]) == (ahead, not ahead)
    wrong = {match["tag"]: match for match in outcome["tags"] if match["result"] != "same"}
    assert {tag: (match["result"], match["historian_tag"]) for tag, match in wrong.items()} == {
        "oxygen": ("scaled", "oxygen"),
        **{tag: ("swapped", other) for tag, other in names.items()},
    }
    assert wrong["oxygen"]["scale"] == pytest.approx(0.1, 1e-3)


def test_a_right_recording_passes_and_one_of_another_time_proves_nothing(plant):
    assert reconcile(plant[500:900], plant).passed
    with pytest.raises(InputError, match="none is proved"):
        reconcile(replace(plant, tags=tuple("abcdefghij"))[500:900], plant)
    with pytest.raises(InputError, match="moves like any"):
        reconcile(simulate("boiler", 600, 1000, seed=3).table, plant)


def test_on_the_sinter_plant_every_address_off_by_one_is_caught(real_data):
    history = read(real_data / "cases/sinter_co.csv")
    shifted = replace(history, values=np.roll(history.values, -1, axis=1))[1000:1300]
    assert {match.result for match in reconcile(history[1000:1300], history).tags} <= {"same", "unproven"}
    results = [match.result for match in reconcile(shifted, history).tags]
    really_differ = (shifted.values != history.values[1000:1300]).any(axis=0)
    assert [result not in ("same", "unproven") for result in results] == really_differ.tolist()
