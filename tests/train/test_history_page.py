"""`inspect --report`, opened and zoomed in a real browser."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

from peers.browser import opened
from peers.programs import softsense
from softsense_train import ReadOptions, Recipe, read
from softsense_train.dataset.prepare import prepare

HOSTILE = "</script><img src=x onerror=alert(1)>"
ZOOM = """<script>
const timer = setInterval(async () => {
  if (!places[0].data) return;
  clearInterval(timer);
  await Plotly.relayout(places[0], {"xaxis.range[0]": "2026-06-01 01:00", "xaxis.range[1]": "2026-06-01 01:30:00.4"});
  document.body.dataset.skip = document.getElementById("skip").value;
  document.body.dataset.other = places[1].layout.xaxis.range[0];
  document.body.dataset.shapes = places[0].layout.shapes.length;
}, 50);
observer.disconnect();
places.slice(0, 2).forEach(place => { visible.add(place); draw(place); });
</script>"""


@pytest.fixture
def history(tmp_path):
    """Rows a minute apart from 02:00 in Berlin, with a frozen tag, a stop and a gap."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(100, 2, (900, 3)).round(2), columns=["load", HOSTILE, "y"])
    frame.loc[100:139, "load"] = 101.5
    frame.loc[300:349] = rng.normal(1, 0.1, (50, 3))
    frame.insert(0, "time", pd.date_range("2026-06-01 02:00", periods=900, freq="1min"))
    frame.drop(range(600, 700)).to_csv(tmp_path / "x.csv", index=False)
    softsense("inspect", "x.csv", "--timezone", "Europe/Berlin", "--report", "x.html", cwd=tmp_path)
    return tmp_path / "x.html"


def test_the_page_lists_the_gap_the_stop_and_the_frozen_span(history):
    page = unescape(history.read_text(encoding="utf-8"))
    assert '<td>frozen</td><td><code>--skip "2026-06-01 01:41:00Z..2026-06-01 02:19:00Z"' in page
    assert '<td>no rows</td><td><code>--skip "2026-06-01 09:59:01Z..2026-06-01 11:39:59Z"' in page
    assert re.search('stopped</td><td><code>--skip "2026-06-01 0(4:5|5:0).:00Z..2026-06-01 05:[45].:00Z"', page)
    softsense("inspect", "x.csv", "--report", "x.html", cwd=history.parent)
    assert "would be lost" in softsense("inspect", "x.csv", "--report", "x.csv", cwd=history.parent, status=2).stderr


@pytest.mark.slow
def test_zooming_gives_the_text_that_skips_just_that_span(history):
    history.write_text(history.read_text(encoding="utf-8").replace("</body>\n</html>", ZOOM), encoding="utf-8")
    page = opened(history)
    body = re.sub(r"(?s)<script>.*?</script>", "", page[page.rindex("<body") :])
    assert "<img" not in body
    assert f"<figcaption>{HOSTILE}</figcaption>" in unescape(body)
    assert 'data-other="2026-06-01 01:00"' in body
    assert int(re.search(r'data-shapes="(\d+)"', body)[1]) >= 3

    (span,) = re.findall('--skip "(.*)"', unescape(re.search('data-skip="(.*?)"', body)[1]))
    reading = ReadOptions(timezone="Europe/Berlin")
    table = read(history.with_suffix(".csv"), reading)
    dataset = prepare(table, Recipe(target="y", skip=(span,), hold_off=0, reading=reading))
    assert np.flatnonzero(np.isnan(dataset.target[:200])).tolist() == list(range(60, 91))
