"""What the gateway's page costs: memory, a week's trend, and the delay of scans with twenty pages open.

The site has 10 sensors on 200 tags at a 1 s scan, and its recording holds a week of one sensor's estimates.
"""

import json
import shutil
import threading
import time
import urllib.request
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError

import numpy as np
from bench_site import cpu_ms, delays, listening, resident_mib, site

from peers.browser import Browser
from peers.programs import free_port, wait_for
from softsense.sinks import Payload
from softsense.sinks.recorder import file as recording
from softsense.text.table import format_table
from softsense.times import DAY, MINUTE, SECOND, format_stamp

WEEK = 7 * DAY
PAGES = 20
SECONDS = 30
SETTLE_SECONDS = 3
UNIT = "mg/m3"  # that of the sensors; the page starts a new trend where the unit changes
PEAK = 999.0  # One estimate in the week has this value, and one other is bad.


def now():
    return round(time.time() * SECOND)


def record_week(path):
    end = now() // MINUTE * MINUTE
    values = (30 + np.random.default_rng(0).normal(size=WEEK // SECOND)).tolist()
    values[123_456] = PEAK
    values[345_678] = None
    rows = zip(range(end - WEEK, end, SECOND), values, strict=True)
    for minute_end in range(end - WEEK + MINUTE, end + 1, MINUTE):
        estimates = [("y0", estimate(*next(rows))) for _ in range(MINUTE // SECOND)]
        recording.append(path, recording.Batch([], [minute_end], [b""], estimates), 2**30)


def estimate(stamp, value):
    numbers = dict.fromkeys(("value", "low", "high", "raw"), value)
    times = {"time": format_stamp(stamp), "valid_until": format_stamp(stamp + 3 * SECOND)}
    return Payload(seq=0, unit=UNIT, quality="good" if value else "bad", reasons=(), model="", **times, **numbers)


def get(port, path):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/{path}", timeout=60) as answer:
            return json.load(answer)
    except HTTPError as error:
        return json.load(error)


def trend(port, sensor, span, since=0):
    stop = now()
    return get(port, f"trend?sensor={sensor}&from={stop - span}&to={stop}&step={span // 600}&since={since}")


def act_as_page(port, number, stop):
    """Ask what a sensor's screen asks. Every other page opens the week, and the rest ten minutes."""
    sensor, span = ("y0", WEEK) if number % 2 else (f"y{number // 2}", 10 * MINUTE)
    time.sleep(number / PAGES)
    trend(port, sensor, span)
    get(port, f"why?sensor={sensor}&since={now() - 2 * SECOND}")
    while not stop.wait(1):
        get(port, f"sensor?sensor={sensor}")
        trend(port, sensor, span, since=now() - 2 * SECOND)


def measure(title, bench, port=None, pages=0):
    pid = bench.gateway.process.pid
    stop = threading.Event()
    threads = [threading.Thread(target=act_as_page, args=(port, number, stop)) for number in range(pages)]
    with listening(bench.broker.port, bench.folder) as heard:
        started = time.time()
        spent = cpu_ms(pid)
        for thread in threads:
            thread.start()
        time.sleep(SECONDS)
        share = (cpu_ms(pid) - spent) / SECONDS / 10
        stop.set()
        messages = [(float(when), json.loads(text)) for when, text in heard() if float(when) > started]
    for thread in threads:
        thread.join()
    return [title, resident_mib(pid), share, *delays(messages), bench.gateway.status()["overruns"]]


def time_the_week(port, folder):
    began = time.perf_counter()
    wait_for(lambda: not trend(port, "y0", WEEK)["note"], timeout=300)
    print(f"A recording that the page has never seen is indexed in {time.perf_counter() - began:.1f} s.")
    began = time.perf_counter()
    points = trend(port, "y0", WEEK)["points"]
    print(f"The week's JSON takes {time.perf_counter() - began:.2f} s.")
    assert PEAK in points["max"]
    assert 2 in points["quality"][:-2]
    browser = Browser(folder)
    try:
        browser.go(f"http://127.0.0.1:{port}/#sensor=y0")
        wait_for(lambda: browser.count(".chart"))
        began = time.perf_counter()
        browser.click(f"[data-span='{WEEK}']")
        wait_for(lambda: browser.run("document.querySelector('.chart .estimate').getBBox().width") > 300)
        print(f"From the click until Chromium has drawn it takes {time.perf_counter() - began:.2f} s.")
    finally:
        browser.stop()


def main():
    port = free_port()
    lines = []
    with TemporaryDirectory() as folder:
        week = Path(folder) / recording.FILE
        record_week(week)
        for sections in ({}, {"web": {"port": port}}):
            with site(10, 200, SECOND, recorder={}, **sections) as bench:
                (bench.folder / "state").mkdir()
                shutil.copy(week, bench.folder / "state")
                wait_for(bench.gateway.start().status)
                if sections:
                    time_the_week(port, Path(folder))
                time.sleep(SETTLE_SECONDS)
                lines.append(measure("on" if sections else "off", bench))
                if sections:
                    lines.append(measure(f"{PAGES} pages", bench, port, PAGES))
    print(
        format_table(["The page", "MiB", "% of a core", "Delay, median ms", "99th percentile", "Missed scans"], lines)
    )


if __name__ == "__main__":
    main()
