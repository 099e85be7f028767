"""`softsense why` on recordings with planted causes, and the reasons in plain words."""

import json
import re
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from msgspec import structs

from made_up import linear, wander, with_spec
from peers.programs import free_port, softsense, wait_for
from site_under_test import holding, is_good
from softsense import InputError
from softsense.commission.checks.marked_estimate import MARK
from softsense.gateway.clock.scan_clock import Scan, wall_ms
from softsense.gateway.config.load import load_config
from softsense.gateway.sensors.running_sensor import RunningSensor
from softsense.gateway.why.change import explain_change
from softsense.sensor.reasons import NOT_RUNNING, spell_reasons
from softsense.sinks import Context
from softsense.sinks.recorder.sink import Recorder
from softsense.sources import Doubt
from softsense.text.reasons import WORDS, in_plain_words
from softsense.times import HOUR, format_stamp, parse_stamp

TAGS = {"a": holding(0), "b": holding(2)}
BEGIN = int(wall_ms()) // HOUR * HOUR - 2 * HOUR
ROWS = np.column_stack([50 + 5 * wander(np.random.default_rng(seed), 1201, 0.99) for seed in (0, 1)])


def model(period=10_000, gain=2):
    return linear({("a", 3, 2): gain, ("b", 0, 1): -1}, period)


def recorded(site, bundles, rows=ROWS, lab=None, **recorder):
    """Record one of the (seconds, 2) rows each second from `BEGIN`. The models take equal turns."""
    site.configure({"y": bundles[-1]}, TAGS, free_port(), free_port(), scan="1s", recorder=recorder)
    config = load_config(site.config)
    context = Context(
        gateway_name="unit1",
        state_dir=config.state_dir,
        scan=1000,
        tags=list(TAGS),
        sensors={},
        sources={},
        submit=print,
        add_lab_result=Future,
    )
    sensors = [RunningSensor("y", bundle, scan=1000, columns=config.columns) for bundle in bundles]
    with closing(Recorder(config.sinks["recorder"], context)) as sink:
        for second, row in enumerate(rows):
            scan = Scan(BEGIN + 1000 * second, 1000 * second, 0)
            messages = [sensor.process(scan, row, len) for sensor in sensors]
            sink.publish(messages[second * len(sensors) // len(rows)])
            sink.on_scan(scan.stamp, row)
            if second % 37 == 0:
                sink.flush().result()
            if lab and second == 600:
                sensors[0].lab_results.add(scan.stamp, sensors[0].last_payload.value + lab)
    return config


def changes(explanation):
    assert sum(part.change for part in explanation.parts) == pytest.approx(explanation.change)
    assert explanation.change == explanation.now.value - explanation.before.value
    return {part.tag or part.kind: part.change for part in explanation.parts}


def a_at(second):
    return ROWS[second - 49 : second - 29, 0].mean()


def b_at(second):
    return ROWS[second - 9 : second + 1, 1].mean()


@pytest.mark.parametrize("since", [105, 370, 1110])
def test_each_input_gets_its_true_part(site, since):
    explanation = explain_change(recorded(site, [model()]), "y", BEGIN + 1000 * since)
    row = since // 10 * 10
    truth = {"a": 2 * (a_at(1200) - a_at(row)), "b": b_at(row) - b_at(1200), "correction": 0}
    assert changes(explanation) == pytest.approx(truth)
    assert not explanation.is_current


def test_a_lab_result_shows_as_the_correction(site):
    parts = changes(explain_change(recorded(site, [model()], np.full((701, 2), 50.0), lab=1), "y", BEGIN + 300_000))
    assert 0.2 < parts.pop("correction") <= 1
    assert parts == {"a": 0, "b": 0}


def test_a_swap_of_the_model_is_a_part_by_itself(site):
    config = recorded(site, [model(gain=2), model(gain=3)])
    parts = changes(explain_change(config, "y", BEGIN + 300_000))
    assert (parts["model"], parts["a"]) == pytest.approx((a_at(300), 3 * (a_at(1200) - a_at(300))))
    assert "has replaced" in softsense("why", site.config, "--since", format_stamp(BEGIN + 300_000)).stdout


def test_estimates_in_two_units_are_not_compared(site):
    in_ppm = with_spec(model(), output=structs.replace(model().spec.output, unit="ppm"))
    with pytest.raises(InputError, match="unit of y has changed"):
        explain_change(recorded(site, [model(), in_ppm], ROWS[:300]), "y", BEGIN + 100_000)


@pytest.mark.parametrize(("period", "every"), [(1000, "10s"), (15_000, "10s"), (10_000, "1min")])
def test_what_a_coarse_recording_cannot_show_is_given_as_the_rest(site, period, every):
    rows = ROWS / 50 + np.outer(np.arange(len(ROWS)) > 600, [10, 0])
    parts = changes(explain_change(recorded(site, [model(period)], rows, every=every), "y", BEGIN + 300_000))
    assert parts["a"] == pytest.approx(20, abs=1)
    assert 0 < abs(parts["rest"]) < 0.5


def test_a_bad_estimate_gets_its_reasons_and_no_parts(site):
    rows = ROWS.copy()
    rows[1000:, 1] = np.nan
    explanation = explain_change(recorded(site, [model()], rows), "y", BEGIN + 300_000)
    assert (explanation.change, explanation.parts) == (None, [])
    assert "b has no value." in softsense("why", site.config, "--since", format_stamp(BEGIN + 300_000)).stdout


def test_a_question_that_the_recording_cannot_answer_says_why(site):
    config = recorded(site, [model()], ROWS[:100])
    from_the_start = explain_change(config, "y", BEGIN - HOUR)
    assert BEGIN <= parse_stamp(from_the_start.before.time) < BEGIN + 20_000
    for since, words in [
        (BEGIN + HOUR, "no estimate"),
        (BEGIN + 9 * HOUR, "future"),
    ]:
        with pytest.raises(InputError, match=words):
            explain_change(config, "y", since)
    assert "such as 10min" in softsense("why", site.config, "--since", "lunch", status=2).stderr
    site.configure({"y": model()}, TAGS, free_port(), free_port())
    assert "add [recorder]" in softsense("why", site.config, "--since", "10min", status=2).stderr


def test_a_running_gateway_is_asked_for_what_it_has_not_yet_written(site, device, broker, scada):
    device.start().set_float(0, 10)
    site.configure({"y": model(200)}, TAGS, device.port, broker.port, recorder={"every": "200ms"}).start()
    before = scada.next_on("sensors/y", is_good)
    device.set_float(0, 14)
    wait_for(lambda: scada.on("sensors/y")[-1]["value"] == 28)
    answer = json.loads(softsense("why", site.config, "--since", before["time"], "--json").stdout)
    assert (answer["before"], answer["change"], answer["is_current"]) == (before, 8, True)
    assert [part["change"] for part in answer["parts"]] == pytest.approx([8, 0, 0])


def test_every_reason_has_plain_words_and_a_remedy():
    every_flag = np.full((2, 1), 0xFFFF, np.uint16)
    spelled = spell_reasons(every_flag, np.array([NOT_RUNNING, 0xFFFF ^ NOT_RUNNING], np.uint16), ["a"])
    manual = (Path(__file__).parents[2] / "docs/sensor.md").read_text(encoding="utf-8")
    table = manual.partition("## Quality")[2].partition("\n## ")[0]
    cells = [line.split("|")[3] for line in table.splitlines() if line.startswith("| ")]
    documented = re.findall(r"`([\w:]+)`", " ".join(cells))
    reasons = [*spelled[0], *spelled[1], *get_args(Doubt), MARK, *documented]
    assert {reason.partition(":")[0] for reason in reasons} == WORDS.keys()
    assert all(meaning and remedy for meaning, remedy in WORDS.values())
    assert in_plain_words("missing:{FT}:1").meaning == "{FT}:1 has no value."
