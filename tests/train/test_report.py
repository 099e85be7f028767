"""The report, opened in a real browser."""

import re
from dataclasses import replace
from html import unescape

import numpy as np
import pytest

from made_up import planted
from peers.browser import opened
from softsense import Estimates
from softsense_train import Recipe, train
from softsense_train.evaluation.holdout import Holdout
from softsense_train.report import figures
from softsense_train.report.page import render_report

NAMES = (
    "机组负荷",
    "</script><script>document.title='owned'</script>",
    '<img src=x onerror="document.title=1">&amp;',
    "<b>SO₂</b> {{ 7*7 }}",
)


@pytest.mark.slow
def test_every_chart_is_drawn_and_names_stay_text(tmp_path):
    history = replace(planted(rows=800, useless=0), tags=NAMES, units=dict.fromkeys(NAMES, "<i>mg</i>"))
    (tmp_path / "report.html").write_bytes(render_report(train(history, Recipe(target=NAMES[3], limit=55))))
    page = opened(tmp_path / "report.html")
    body = re.sub(r"(?s)<script>.*?</script>", "", page[page.rindex("<body") :])
    assert body.count("<figure") == body.count('class="plot-container') >= 8
    assert not re.search("<(img|b|i)[ >]", body)
    assert all(f"<td>{name}</td>" in unescape(body) for name in NAMES[:3])
    assert unescape(re.search("<title>(.*?)</title>", page)[1]).startswith(NAMES[3])
    assert body.index("usable") < body.index("<figure")
    assert re.search(r"<td>0\.6[5-8]\d* &lt;i&gt;mg&lt;/i&gt; per", body)  # the first tag's planted gain is 2/3


def test_a_million_rows_make_a_small_chart_that_keeps_its_peak():
    measured = np.random.default_rng(0).normal(size=10**6)
    estimate = measured + 0.1
    measured[777_777] = 50
    estimates = Estimates(
        time=np.arange(10**6),
        value=estimate,
        low=estimate - 1,
        high=estimate + 1,
        raw=estimate,
        quality=np.zeros(10**6, np.uint8),
        reasons=[],
    )
    holdout = Holdout(estimates, measured, {})
    for figure in (figures.trend(holdout, "", 0, None), figures.parity(holdout)):
        assert max(len(trace["x"]) for trace in figure.traces) <= figures.MAX_POINTS
        assert any(50 in trace["x"] + trace["y"] for trace in figure.traces)
