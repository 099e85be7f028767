"""From end to end, what the gateway makes of served rows is what `predict` makes of them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from made_up import START
from peers.programs import softsense, wait_for
from site_under_test import holding, stamp
from softsense.sensor.estimates import QUALITY_WORDS
from softsense.sources.modbus.tcp import Settings, Tag, open_source
from softsense_train import Recipe, predict, read, simulate, train

FGD_TARGET = "#1净烟气SO2基准浓度"


def test_real_scrubber_rows_through_the_modbus_source(real_data, device):
    history = read(real_data / "cases/fgd_so2.csv")
    bundle = train(history, Recipe(target=FGD_TARGET)).bundle
    sensor = bundle.sensor()
    device.start(history.columns(sensor.tags))
    tags = {tag: Tag("plc", "holding", 4 * i, "float64") for i, tag in enumerate(sensor.tags)}
    source = open_source(Settings(protocol="modbus-tcp", host="127.0.0.1", port=device.port), tags)
    live = []
    for time in history.times:
        sensor.add_samples([time], [values for _, values in source.read()])
        live.append(sensor.advance(time))
    source.close()
    expected = predict(bundle, history)
    assert len(expected) == 1058
    np.testing.assert_allclose([estimates.value[0] for estimates in live], expected.value, rtol=0, atol=1e-9)
    assert [estimates.reasons[0] for estimates in live] == expected.reasons
    assert np.mean(expected.quality == 0) > 0.8


@pytest.mark.parametrize("plant", ["simulated", "real"])
@pytest.mark.slow
def test_a_live_run_received_from_mosquitto(request, plant, site, device, broker, scada, tmp_path):
    if plant == "real":
        history = read(request.getfixturevalue("real_data") / "cases/fgd_so2.csv")
        target = FGD_TARGET
    else:
        history = simulate("boiler", 1500).table
        target = "nox"
    period = 100
    history = replace(history, times=START + period * np.arange(len(history.times)))
    bundle = train(history, Recipe(target=target, max_delay=20 * period)).bundle
    names = bundle.spec.tags
    rows = history.columns(names)[-400:].copy()
    rows[5:7, 0] = np.nan
    device.start(rows)
    tags = {tag: holding(4 * i, "float64") for i, tag in enumerate(names)}
    site.configure({"y": bundle}, tags, device.port, broker.port, scan=f"{period}ms").start()
    wait_for(lambda: [payload["quality"] for payload in scada.on("sensors/y")].count("good") >= 25, timeout=40)
    site.stop()
    served_at = np.array(device.stop()) // period * period

    live = pd.DataFrame(scada.on("sensors/y"))
    replace(history, times=served_at, tags=names, values=rows[: len(served_at)]).save(tmp_path / "served.csv")
    softsense("predict", "y.model", "served.csv", "--out", "estimates.csv", cwd=tmp_path)
    replayed = pd.read_csv(tmp_path / "estimates.csv", keep_default_na=False, na_values={"value": ""})
    replayed = replayed.set_index(replayed.time.map(stamp)).reindex(live.time.map(stamp))
    for name in ("value", "low", "high", "raw"):
        np.testing.assert_allclose(live[name].astype(float), pd.to_numeric(replayed[name]), rtol=0, atol=1e-9)
    assert live.quality.tolist() == replayed.quality.tolist()
    assert live.reasons.map(";".join).tolist() == replayed.reasons.tolist()
    assert set(live.quality) >= set(QUALITY_WORDS[:2])
