"""Every sheet, column and row of an export is used or named, and an option settles what the file leaves open."""

import json
import shlex
import tomllib

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from made_up import planted
from peers.programs import softsense
from softsense import InputError
from softsense_train import ReadOptions, read, read_references
from softsense_train.historian.grid import usual_step

NAN = np.nan
MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR


def minutes(template, count=12, **columns):
    """Fill the template for each minute. Each of `columns` is a list of cells, which repeats."""
    lines = []
    for i in range(count):
        cells = {name: values[i % len(values)] for name, values in columns.items()}
        lines.append(template.format(t=f"2026-01-01 08:{i:02}", i=i, **cells))
    return lines


def read_lines(tmp_path, lines, **options):
    (tmp_path / "data.csv").write_text("\n".join(lines), encoding="utf-8")
    return read(tmp_path / "data.csv", ReadOptions(**options))


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"strings_to_numbers": True}) as book:
        for name, lines in sheets.items():
            sheet = book.add_worksheet(name)
            for row, line in enumerate(lines):
                sheet.write_row(row, 0, line.split(","))
    return path


def clock(table):
    return pd.to_datetime(table.times, unit="ms").strftime("%Y-%m-%d %H:%M:%S").tolist()


def second_row(table):
    return {tag: None if np.isnan(value) else value for tag, value in zip(table.tags, table.values[1], strict=True)}


@pytest.mark.parametrize(
    ("lines", "expected", "note"),
    [
        (["t,a,b,Status", *minutes("{t},{i},5,{s}", s="NCNN")], {"a": None, "b": None}, "every value is left out"),
        (["t,Sts,a,Sts,b", *minutes("{t},{s},{i},,5", s=["", "E", ""])], {"a": None, "b": 5}, "'a' is left out"),
        (["t,a (t/h),b,a flag", *minutes("{t},{i},5,{s}", s="0100")], {"a (t/h)": None, "b": 5}, "'a flag' is '1'"),
        (["t,a,,b", *minutes("{t},{i},{s},5", s=["正常", "维护", "正常"])], {"a": None, "b": None}, "'维护'"),
        (
            ["t,a,Grade", *minutes("{t},{i},{s}", s=["HD", "HD", "HD", *["LD"] * 9])],
            {"a": 1, "Grade=HD": 1, "Grade=LD": 0},
            "operating mode",
        ),
        (
            ["t,a,Remark", *minutes("{t},{i},{s}", s=["", "checked by day shift", "", ""])],
            {"a": 1},
            "'Remark' holds a few",
        ),
        (["t,a,Approved,b", *minutes("{t},{i},2026-02-01 10:00,5")], {"a": 1, "b": 5}, "'Approved' holds other times"),
        (["t,a,dead", *minutes("{t},{i},{s}", s=["Bad", "I/O Timeout"])], {"a": 1, "dead": None}, "'dead' has no good"),
        (["t,a", *minutes("{t},{v}", v=["25.3", "80.0 C", "25.1", "25.2"])], {"a": None}, "'80.0 C'"),
        (["t,a", *minutes("{t},{v}", v=["'25.3", "'<0.5", "'25.1"])], {"a": None}, "<0.5"),
        (["t,a", *minutes("{t},{i}"), "Average,-"], {"a": 1}, "neither a time nor a value"),
    ],
)
def test_each_column_is_used_or_named(tmp_path, lines, expected, note):
    table = read_lines(tmp_path, lines)
    assert second_row(table) == expected
    assert note in " ".join(table.notes)


TWO_STATES = ["t,a,Pump state", *minutes("{t},{i},{s}", s=["Normal", "Fault", "Normal"])]
ZIGZAG = [f"2026-01-01 08:{i // 2:02},{i % 2 * 100 + i // 2}" for i in range(24)]


@pytest.mark.parametrize(
    ("lines", "asked", "options", "expected"),
    [
        (TWO_STATES, "--status-column", {"status_columns": ("pump state",)}, {"a": None}),
        (
            TWO_STATES,
            "--mode-column",
            {"mode_columns": ("3",)},
            {"a": 1, "Pump state=Normal": 0, "Pump state=Fault": 1},
        ),
        (TWO_STATES, "--ignore-column", {"ignored_columns": ("3",)}, {"a": 1}),
        (["t,a,Status", *minutes("{t},{i},{s}", s="NON")], "--good-status", {"good_statuses": ("n", "O")}, {"a": 1}),
        (["t,a,Status", *minutes("{t},{i},{s}", s="QZQ")], "--good-status", {"good_statuses": ("Q",)}, {"a": None}),
        (
            ["t,a,b,Status", *minutes("{t},{i},2,{s}", s="010")],
            "--value-column",
            {"value_columns": ("Status",)},
            {"a": 1, "b": 2, "Status": 1},
        ),
        (["t,Tag,Avg,Result", *minutes("{t},a,{i},7")], "--value-column", {"value_columns": ("Result",)}, {"a": 7}),
        (
            ["t,a,b", *minutes("{t},{i},{v}", v=["900 W", "1.2 kW", "800 W"])],
            "--ignore-column",
            {"ignored_columns": ("b",)},
            {"a": 1},
        ),
        (
            ["t,Tag,Value,Unit", *minutes("{t},a,{i},{u}", u=["K"] * 6 + ["degC"] * 6)],
            "--asset-column",
            {"asset_columns": ("Unit",)},
            {"a.K": 1, "a.degC": None},
        ),
        (
            ["time,a", *minutes("d1 m{i},{i}")],
            "--time-format",
            {"ignored_columns": ("time",), "period": 1000},
            {"a": 1},
        ),
        (
            ["x,a", *minutes("26001 08h{i:02},{i}")],
            "--time-column",
            {"time_columns": ("x",), "time_format": "%y%j %Hh%M"},
            {"a": 1},
        ),
        (["t~a", *minutes("{t}~{i}")], "--", {"separator": "~"}, {"a": 1}),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(tmp_path, lines, asked, options, expected):
    with pytest.raises(InputError, match=asked):
        read_lines(tmp_path, lines)
    assert second_row(read_lines(tmp_path, lines, **options)) == expected


@pytest.mark.parametrize("rows", [ZIGZAG, ZIGZAG[::2] + ZIGZAG[1::2]], ids=["in turn", "one below the other"])
def test_two_assets_without_a_column_to_tell_them_apart_are_refused(tmp_path, rows):
    with pytest.raises(InputError, match="several values of 'a'; give --asset-column"):
        read_lines(tmp_path, ["time,a", *rows])


@pytest.mark.parametrize("heading", ["Boiler", "xyz"])
def test_assets_that_are_logged_at_different_moments_stay_apart(tmp_path, heading):
    lines = [f"2026-01-01 08:{i // 2:02}:{i % 2 * 30:02},{'PQ'[i % 2]}{i % 2},{i % 2 * 100 + i}" for i in range(24)]
    table = read_lines(tmp_path, [f"time,{heading},load", *lines])
    assert table.logged("Q1.load")[1].tolist() == list(range(101, 124, 2))


def test_the_heading_row_and_the_tag_column_may_be_named(tmp_path):
    lines = ["When,What,How much", "t,k,v", *minutes("{t},7,{i}"), *minutes("{t},8,1{i}")]
    assert second_row(read_lines(tmp_path, lines, heading_row=2, tag_column="k")) == {"7": 1, "8": 11}
    with pytest.raises(InputError, match="no column 'kk'; it has 'When', 'What', 'How much'"):
        read_lines(tmp_path, lines, tag_column="kk")


def test_a_table_is_found_under_a_long_preamble_of_another_shape(tmp_path):
    pens = [f"Pen {number};0;100;red" for number in range(500)]
    stamps = pd.date_range("2026-01-01", periods=2000, freq="1min")
    table = read_lines(tmp_path, [*pens, "time,a", *(f"{stamp},{i}" for i, stamp in enumerate(stamps))])
    assert table.columns(["a"])[:, 0].tolist() == list(range(2000))
    assert "begins on line 501" in table.notes[0]


def test_a_status_that_is_blank_for_the_first_thousand_rows_still_counts(tmp_path):
    stamps = pd.date_range("2026-01-01", periods=1200, freq="1min")
    lines = [f"{stamp},{i},{'C' if i == 1100 else ''}" for i, stamp in enumerate(stamps)]
    assert np.flatnonzero(np.isnan(read_lines(tmp_path, ["time,a,Flag", *lines]).values)).tolist() == [1100]


def test_a_workbook_names_its_event_log_and_its_list_and_keeps_two_boilers_apart(tmp_path):
    sheets = {
        "B1": ["time,load", *minutes("{t},{i}")],
        "B2": ["time,load", *minutes("{t},10{i}")],
        "Sheet3": ["time,Message,Limit", *minutes("{t},{m},3", m=["High alarm set", "Alarm was acknowledged"])],
        "Ranges": ["name,low,high", "load,0,100", "air,0,50"],
    }
    path = workbook(tmp_path / "x.xlsx", sheets)
    table = read(path)
    assert second_row(table) == {"B1.load": 1, "B2.load": 101}
    notes = " ".join(table.notes)
    assert "'Sheet3' is not used; it is a log of events" in notes
    assert "'Ranges' is not used; it has no stamps" in notes
    assert second_row(read(path, ReadOptions(sheets=("b2",)))) == {"load": 101}
    with pytest.raises(InputError, match="no sheet 'B3'"):
        read(path, ReadOptions(sheets=("B3",)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2026-03-16,00:00-00:29", "2026-03-16,00:30-00:59", "2026-03-16,23:30-23:59"], "2026-03-17 00:00:00"),
        (["2026-03-16,06:00-18:00", "2026-03-16,18:00-06:00"], "2026-03-17 06:00:00"),
        (["2026-03-16,08:00-05:00", "2026-03-16,09:00-05:00"], "2026-03-16 14:00:00"),
        (["2026-03-16,22~23时", "2026-03-16,23~24时"], "2026-03-17 00:00:00"),
        (["2026-03-16,23", "2026-03-16,24"], "2026-03-17 00:00:00"),
        (["2026-03-15,08:00", ",09:00", "2026-03-16,08:00", ",09:00"], "2026-03-16 09:00:00"),
        (["2026/3/16,上午 11:00:00", "2026/3/16,下午 1:00:00"], "2026-03-16 13:00:00"),
        (["2026-10-25,02:30 CEST", "2026-10-25,02:30 CET"], "2026-10-25 01:30:00"),
        (["2026-03-16,08:00 CST", "2026-03-16,09:00 CST"], "2026-03-16 09:00:00"),
    ],
)
def test_the_last_stamp_of_a_date_and_a_time(tmp_path, cells, expected):
    table = read_lines(tmp_path, ["Date,Time,a", *(f"{cell},{i}" for i, cell in enumerate(cells))])
    assert (table.tags, len(table.times), clock(table)[-1]) == (("a",), len(cells), expected)


def test_without_a_time_zone_the_repeated_hour_is_never_averaged(tmp_path):
    times = pd.date_range("2026-10-24 20:00", periods=40, freq="15min", tz="UTC").tz_convert("Europe/Berlin")
    table = read_lines(tmp_path, ["time,a", *(f"{time:%Y-%m-%d %H:%M},{i}" for i, time in enumerate(times))])
    assert table.values[:, 0].tolist() == [*range(20), *range(24, 40)]
    assert "give --timezone" in table.notes[0]


LAB_SHEETS = {
    "date, time and a name": ["Date,Time,Sulphur", "01.01.1970,00:01,1.5", "13.01.1970,00:00,2.5"],
    "side by side": [
        "Sample time,pH,SO2 (mg/m3)",
        "1970-01-01 00:01,7,1.5",
        "1970-01-02 00:00,8,",
        "1970-01-13 00:00,,2.5",
    ],
    "a row for each analysis": [
        "time,analyte,result",
        "1970-01-01 00:01,SO2,1.5",
        "1970-01-01 00:01,pH,7",
        "1970-01-13 00:00,SO2,2.5",
    ],
    "with a status": [
        "time,value,status",
        "1970-01-01 00:01,1.5,OK",
        "1970-01-02 00:00,9,Invalid",
        "1970-01-13 00:00,2.5,OK",
    ],
}


@pytest.mark.parametrize("form", LAB_SHEETS)
def test_a_lab_sheet_gives_the_targets_results(tmp_path, form):
    (tmp_path / "lab.csv").write_text("\n".join(LAB_SHEETS[form]))
    references, _ = read_references(tmp_path / "lab.csv", target="so2")
    assert [(reference.time, reference.value) for reference in references] == [(MINUTE, 1.5), (12 * DAY, 2.5)]


def test_an_analysis_that_is_not_named_like_the_target_is_asked_for(tmp_path):
    (tmp_path / "lab.csv").write_text("\n".join(LAB_SHEETS["side by side"]))
    with pytest.raises(InputError, match="--reference-column"):
        read_references(tmp_path / "lab.csv", target="acidity")
    references, _ = read_references(tmp_path / "lab.csv", ReadOptions(reference_column="ph"), "acidity")
    assert [reference.value for reference in references] == [7, 8]


@pytest.mark.parametrize(
    ("steps", "period"),
    [
        ([85 * MINUTE, 88 * MINUTE, 89 * MINUTE], HOUR),
        ([DAY, 2 * DAY, 2 * DAY, 3 * DAY, 5 * DAY], DAY),
        ([55 * MINUTE, HOUR, 65 * MINUTE], HOUR),
        ([19_900, 20_000, 20_100], 20_000),
        ([7_000], 7_000),
    ],
)
def test_rows_get_a_round_period_that_keeps_samples_apart(steps, period):
    assert usual_step(np.random.default_rng(0).choice(steps, 500).cumsum()) == period


@pytest.mark.slow
def test_the_options_are_kept_in_the_recipe(tmp_path):
    history = planted(rows=400, lags=(1, 2, 3), useless=0)
    frame = pd.DataFrame(history.values, columns=history.tags).assign(code=np.resize(list("QQQQQQQQQZ"), 400))
    frame.insert(0, "when", pd.to_datetime(history.times, unit="ms").strftime("%j/%Y %H-%M-%S"))
    frame.to_csv(tmp_path / "x.csv", index=False)
    options = shlex.split("--time-column when --time-format '%j/%Y %H-%M-%S' --status-column code --good-status Q")
    softsense("train", "x.csv", "--target", "y", "--model", "linear", "--out", "y.model", *options, cwd=tmp_path)
    reading = tomllib.loads((tmp_path / "y.recipe.toml").read_text(encoding="utf-8"))["reading"]
    assert (reading["time_columns"], reading["good_statuses"]) == (["when"], ["Q"])
    softsense("train", "x.csv", "--recipe", "y.recipe.toml", "--out", "again.model", cwd=tmp_path)
    first, again = (
        json.loads(softsense("show", name, "--json", cwd=tmp_path).stdout) for name in ("y.model", "again.model")
    )
    assert first == again
