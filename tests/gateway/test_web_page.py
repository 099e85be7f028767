"""The page in Chromium, against a live gateway. Each screen is saved in `$SOFTSENSE_SCREENSHOTS`, if that is set."""

import os
import signal
import time
from datetime import datetime
from pathlib import Path

import pytest

from made_up import linear
from peers.browser import Browser
from peers.programs import free_port, is_listening, wait_for
from site_under_test import holding

TAG = "<img src=x onerror=alert(1)>"
SENSOR = "<b>y & z"
PASSWORD = "correct horse"
NOT_A_TIME = "2027-99-99T1Z"


@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(390, 800), (1366, 768)], ids=["phone", "laptop"])
def test_the_page_follows_a_lab_result_a_fault_and_a_restart(site, device, broker, started, tmp_path, width, height):
    port = free_port()
    (site.folder / "password").write_text(PASSWORD)
    device.start().set_float(0, 40)
    site.configure(
        {SENSOR: linear({(TAG, 0, 1): 1.0}, period=200)},
        {TAG: holding(0)},
        device.port,
        broker.start().port,
        sensor={"limit": {"high": 60}},
        recorder={"every": "200ms"},
        web={"port": port, "password_file": "password"},
    ).start()
    browser = started(Browser(tmp_path))
    browser.resize(width, height)

    def look(name):
        assert browser.run("document.documentElement.scrollWidth <= innerWidth"), "the page is wider than the screen"
        assert not browser.count("main img, main b")
        if folder := os.environ.get("SOFTSENSE_SCREENSHOTS"):
            browser.screenshot(Path(folder) / f"{width}-{name}.png", whole=not browser.count("dialog[open]"))

    wait_for(lambda: is_listening(port))
    browser.go(f"http://127.0.0.1:{port}/")
    browser.wait_for_text("Every sensor is good")
    assert SENSOR in browser.text(".tiles")
    assert browser.text(".value") == "40.0 mg/m3"
    look("overview")

    browser.click(".tiles a")
    browser.wait_for_text(TAG)
    time.sleep(1)
    sample_time = datetime.now().isoformat(timespec="seconds")
    browser.click("[data-change=lab]")
    browser.fill(value="41", time=sample_time, by="Kim", password=PASSWORD)
    look("lab-form")
    browser.click("#send")
    browser.wait_for_text("is 41, beside a raw estimate of 40", "dialog")
    browser.click("#close")
    wait_for(lambda: browser.count(".chart .lab"))
    assert "Kim entered the lab result 41" in site.logged()

    device.set_float(0, 70)
    browser.wait_for_text("ALARM")
    wait_for(lambda: browser.count(".spell-alarm"))
    browser.click("[data-span='120000']")
    browser.wait_for_text("+30.0")
    look("alarm")

    device.stop()
    browser.wait_for_text(f"{TAG} has no value.", ".lead")
    assert browser.text(".value") == "No value"
    assert "Check the instrument" in browser.text(".lead")
    look("fault")
    browser.click("#to-gateway")
    browser.wait_for_text("Failing")
    look("gateway")
    browser.run("history.back()")
    device.start().set_float(0, 40)
    browser.wait_for_text("Good", ".badges")

    site.process.send_signal(signal.SIGSTOP)  # A gateway that hangs refuses no connection.
    browser.wait_for_text("Out of date")
    site.process.terminate()
    site.process.send_signal(signal.SIGCONT)
    assert site.process.wait(timeout=20) == 0
    browser.wait_for_text("No connection to the gateway")
    assert browser.text(".value") == "No value"
    look("lost")

    site.start()
    browser.wait_for_text("Good", ".badges")
    assert "No connection" not in browser.text()
    browser.call("Page.reload")
    wait_for(lambda: browser.count(".chart .lab") and browser.count(".spell-alarm") and browser.count(".spell-bad"))
    look("restarted")
    browser.click("[data-change=retract]")
    browser.fill(by="Kim", password=PASSWORD)
    browser.click("#send")
    browser.wait_for_text("is retracted", "dialog")
    wait_for(lambda: not browser.count(".chart .lab"))
    assert not browser.errors


@pytest.mark.slow
def test_a_person_accepts_a_step_on_the_page(site, device, broker, started, tmp_path):
    port = free_port()
    device.start().set_float(0, 10)
    site.configure(
        {"y": linear({(TAG, 0, 1): 1.0}, period=200)},
        {TAG: holding(0)},
        device.port,
        broker.start().port,
        sensor={"inputs": {TAG: {"spike": 5}}},
        web={"port": port, "password_env": "PAGE_PASSWORD"},
    ).start(PAGE_PASSWORD=PASSWORD)
    browser = started(Browser(tmp_path))
    wait_for(lambda: is_listening(port))
    browser.go(f"http://127.0.0.1:{port}/#sensor=y")
    browser.wait_for_text("Good", ".badges")
    device.set_float(0, 40)
    browser.click("[data-change=accept]")
    assert "Uncertain" in browser.text(".badges")
    browser.fill(by=NOT_A_TIME, password=PASSWORD)
    browser.click("#send")
    browser.wait_for_text("is accepted", "dialog")
    browser.wait_for_text("Good", ".badges")
    assert f"{NOT_A_TIME} accepted the step of {TAG}" in site.logged()
    browser.wait_for_text(f"{NOT_A_TIME} accepted", ".events")
    assert not browser.errors

    marks = """import("./overview.js").then(({ markOf }) => [
        markOf({}, { quality: "good", limit: { alarm: "normal" } }),
        markOf({}, { quality: "good", limit: { alarm: "unknown" } }),
        markOf({ problem: "its model file is refused" }, { quality: "good" }),
    ].join())"""
    assert browser.run(marks) == "good,uncertain,uncertain"

    browser.run("void (Number.prototype.toFixed = null)")  # This stands for any fault in drawing a screen.
    browser.wait_for_text("This cannot be shown")
    assert not browser.count(".value")
