"""What users stored with a released softsense opens whole in this one. `make_fixtures.py` wrote each folder."""

import json
import re
import shutil
import sqlite3
import tomllib
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from made_up import rows_with
from peers.node import decode_sparkplug
from peers.programs import library, softsense, wait_for
from softsense import Reference, load
from softsense.bundle import build
from softsense.gateway.config.load import load_config
from softsense.gateway.scan_loop import Gateway
from softsense.gateway.state import State
from softsense.sensor.upkeep import AnalyserSettings, Upkeep
from softsense_train import load_recipe, predict, read, train

RELEASES = sorted(Path(__file__).parent.glob("format-*"))
MODELS = [path for release in RELEASES for path in sorted(release.glob("*.model"))]

# For each array of version 1 that now has another form: what it held, beside where the new state holds that.
MIGRATED = {
    "habit_rows": lambda old, new: (old[[0, 2]], new["recent_values"][-2:]),
    "habit_time": lambda old, new: (old, new["moved_at"][new["habit_run"].argmin()]),
    "settled": lambda old, new: (old[[0, 1, 2, 3, 4, 5, 7]], new["final"]),
    "lab_misses": lambda old, new: ([row[0] for row in old], [row[0] for row in new["lab_witnesses"]]),
    "past_entries": lambda old, new: tuple(
        np.column_stack([entries[field] for field in old.dtype.names]) for entries in (old, new["past_entries"])
    ),
}

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")


def holds_all_of(new, old):
    """Tell whether a document has every key and value of an older one. It may have more keys."""
    if isinstance(old, dict):
        return all(key in new and holds_all_of(new[key], value) for key, value in old.items())
    return new == old


def unpack_site(release, folder):
    """Lay out the folder of a gateway as that release left it, and give the path of its config."""
    for path in [release / "gateway.toml", *release.glob("*.model")]:
        shutil.copy(path, folder)
    with zipfile.ZipFile(release / "state.zip") as archive:
        archive.extractall(folder / "state")
    return folder / "gateway.toml"


def use_port(config, section, port):
    text = config.read_text()
    config.write_text(re.sub(rf"(\[{section}\][^\[]*port = )\d+", rf"\g<1>{port}", text))


def query(path, statement):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


def content(name, array):
    """Give a saved array's bytes. References that wait are numbered anew in each run, so that column is left out."""
    if name == "waiting" and len(array):
        return np.delete(array, 2, axis=1).tobytes()
    return array.tobytes()


@each_model
def test_a_model_gives_the_values_that_it_gave(model):
    if model.stem == "lstm":
        library("ai_edge_litert")
    then = pd.read_csv(model.with_suffix(".estimates.csv"))
    now = predict(load(model), read(model.with_name("recent.csv")))
    assert then["value"].notna().sum() > 100
    np.testing.assert_allclose(now.value, then["value"], rtol=1e-5 if model.stem == "lstm" else 1e-9)
    # A later release may have more reason to doubt an estimate, but never less.
    assert (now.high >= then["high"] - 1e-3).all()


@each_model
def test_a_model_keeps_its_id_and_its_bytes_when_it_is_saved_again(model, tmp_path):
    if model.stem == "lstm":
        library("ai_edge_litert")
    bundle = load(model)
    bundle.save(tmp_path / "copy.model")
    with zipfile.ZipFile(model) as old, zipfile.ZipFile(tmp_path / "copy.model") as new:
        assert old.read("manifest.sha256").decode().startswith(bundle.id)
        assert {name: new.read(name) for name in new.namelist()} == {name: old.read(name) for name in old.namelist()}


@each_model
def test_a_recipe_keeps_every_key(model):
    path = model.with_suffix(".recipe.toml")
    assert holds_all_of(tomllib.loads(load_recipe(path).as_toml().decode()), tomllib.loads(path.read_text()))


@each_release
def test_a_search_goes_on_from_its_journal(release, tmp_path):
    journal = Path(shutil.copy(release / "grid.journal", tmp_path))
    train(read(release / "history.csv"), load_recipe(release / "grid.toml"), journal)
    assert journal.read_text().count(";") == 4
    assert journal.read_text() == (release / "grid.journal").read_text()


@each_release
def test_the_config_with_every_setting_loads(release, tmp_path):
    text = (release / "full.toml").read_text(encoding="utf-8")
    with_defaults = re.sub(r"(?m)^# (\w+ = )", r"\1", text)
    (tmp_path / "full.toml").write_text(with_defaults, encoding="utf-8")
    config = load_config(tmp_path / "full.toml")
    document = tomllib.loads(text)
    assert list(config.sources) == list(document["sources"])
    assert list(config.tags) == list(document["tags"])
    assert list(config.sensors) == list(document["sensors"])
    assert set(config.sinks) == document.keys() - {"gateway", "sources", "tags", "sensors"}


@each_release
def test_a_recording_exports_what_it_did(release, tmp_path):
    config = unpack_site(release, tmp_path)
    softsense("export", config, "--out", tmp_path / "recorded.csv", "--sensor", "so2")
    for name in ("recorded.csv", "recorded.estimates.csv", "recorded.lab.csv"):
        then = pd.read_csv(release / name)
        assert len(then) >= 3
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name)[then.columns], then)


@each_release
def test_a_gateway_takes_up_its_correction_its_numbers_and_both_spools(release, tmp_path, site, device, broker, scada):
    config = unpack_site(release, tmp_path)
    expected = json.loads((release / "expected.json").read_text())
    state = tmp_path / "state"
    spooled = [json.loads(row[0]) for row in query(state / "spool.db", "SELECT payload FROM estimates WHERE id > 0")]
    assert len(spooled) == expected["spooled"]["spool.db"]
    use_port(config, "sources.plc", device.start().port)
    use_port(config, "mqtt", broker.port)
    use_port(config, "sparkplug", broker.port)
    site.start()

    def unheard():
        heard = scada.on("sensors/so2/history") + scada.on("sensors/watched/history")
        return [payload for payload in spooled if payload not in heard]

    def sparkplug_history():
        payloads = decode_sparkplug([message.payload for message in list(scada.heard) if "NDATA" in message.topic])
        metrics = [metric for payload in payloads for metric in payload["metrics"] if metric.get("isHistorical")]
        return {(metric["name"], metric["value"]) for metric in metrics if metric["name"].endswith("/seq")}

    wait_for(lambda: not unheard(), timeout=40)
    last_seq = max(payload["seq"] for payload in spooled)
    wait_for(
        lambda: sum(seq <= last_seq for _, seq in sparkplug_history()) == expected["spooled"]["spool-sparkplug.db"]
    )
    assert scada.next_on("sensors/so2") and scada.on("sensors/so2")[0]["seq"] > last_seq
    status = json.loads(softsense("status", config, "--json").stdout)
    assert status["sensors"]["so2"]["bias"] == pytest.approx(expected["bias"])
    assert status["sensors"]["watched"]["last_reference"]
    assert "from the beginning" not in site.log.read_text()


@each_release
def test_a_sensor_finds_its_saved_history_and_takes_up_every_array(release, tmp_path):
    config = load_config(unpack_site(release, tmp_path))
    with closing(State(config.state_dir, config.sensors)) as state:
        histories = dict(state.histories)
    channels = Gateway(config).runtime.running_sensors
    assert len(histories) == len(channels) == 2
    for channel in channels:
        saved = histories[channel.name, channel.correction_key]
        assert saved.history_key == channel.history_key
        sensor = channel.bundle.sensor(upkeep=config.sensors[channel.name], present=config.tags)
        parts = {name: arrays for name, arrays in saved.state.items() if name not in ("channel", "correction")}
        sensor.restore_state(parts)
        sensor.correction.restore_state(saved.state["correction"])
        again = sensor.export_state() | {"correction": sensor.correction.export_state()}
        for part in [*parts, "correction"]:
            for name, array in saved.state[part].items():
                if name in MIGRATED:
                    np.testing.assert_array_equal(*MIGRATED[name](array, again[part]), f"{part}/{name}")
                else:
                    assert content(name, again[part][name]) == content(name, array), f"{part}/{name}"


def with_column(table, tag, change):
    values = table.values.copy()
    column = table.tags.index(tag)
    values[:, column] = change(values[:, column])
    return replace(table, values=values)


@each_release
def test_a_released_model_is_disputed_by_a_far_lab_result(release):
    bundle = load(release / "auto.model")
    recent = read(release / "recent.csv")
    time = int(recent.times[80])
    value = predict(bundle, recent).value[80]
    near, far = (predict(bundle, recent, [Reference(time, result, time)]) for result in (value + 1, 10 * value))
    assert rows_with(near, "reference_disagrees") == []
    assert rows_with(far, "reference_disagrees") == list(range(81, 120))


@each_release
def test_a_released_model_finds_a_stuck_analyser(release):
    bundle = load(release / "auto.model")
    history = read(release / "history.csv")
    upkeep = Upkeep(analyser=AnalyserSettings("outlet_so2"))
    stuck = with_column(history, "outlet_so2", lambda healthy: healthy[0] + 0.01 * (np.arange(len(healthy)) % 2))
    assert rows_with(predict(bundle, history, upkeep=upkeep), "reference_stuck") == []
    stuck_rows = rows_with(predict(bundle, stuck, upkeep=upkeep), "reference_stuck")
    assert stuck_rows == list(range(stuck_rows[0], len(history.times)))


@each_release
def test_a_released_model_keeps_a_step_standing(release):
    bundle = load(release / "auto.model")
    recent = read(release / "recent.csv")
    stepped = with_column(recent, "inlet_so2", lambda healthy: healthy - 600 * (np.arange(len(healthy)) >= 40))
    assert rows_with(predict(bundle, recent), "step:inlet_so2") == []
    assert rows_with(predict(bundle, stepped), "step:inlet_so2") == list(range(40, 120))


@each_release
def test_a_released_model_is_unfamiliar_where_its_members_part(release):
    bundle = load(release / "auto.model")
    recent = read(release / "recent.csv")
    arrays = bundle.member_arrays()
    heaviest = np.argmax([member.weight for member in bundle.spec.members])
    arrays[heaviest]["y_scaling"] = arrays[heaviest]["y_scaling"] + [3 * bundle.spec.output.interval, 0]
    assert rows_with(predict(bundle, recent), "unfamiliar") == []
    assert rows_with(predict(build(bundle.spec, arrays), recent), "unfamiliar") == list(range(120))
