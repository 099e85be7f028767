"""Every sheet, column and row of an export is used or named, and an option settles what the file leaves open."""

import csv
import io
import json
import random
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
from softsense_train.historian.formats.delimited import DelimitedSheet
from softsense_train.historian.grid import usual_step
from softsense_train.historian.time_spans import parse_span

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
        (["t~a", *minutes("{t}~{i}")], "--separator", {"separator": "~"}, {"a": 1}),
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


def good_counts(table):
    return dict(zip(table.tags, np.isfinite(table.values).sum(axis=0).tolist(), strict=True))


@pytest.mark.parametrize(
    ("head", "row", "cells", "counts"),
    [
        ("Time,NO ppm,NOx ppm,NO flag", "{t},1.5,2.5,{s}", "NNNC", {"NO ppm": 9, "NOx ppm": 12}),
        ("Time,SO2实测,SO2折算,SO2标记,O2", "{t},1.5,2.5,{s},3", "NNNC", {"SO2实测": 9, "SO2折算": 9, "O2": 12}),
        ("Time,a,b,Status,c,d,Status", "{t},1,2,{s},3,4,N", "NNNC", {"a": 9, "b": 9, "c": 12, "d": 12}),
        ("Time,a,a_Q,b", "{t},1.5,{s},2.5", [192, 192, 192, 0], {"a": 9, "b": 12}),
        ("Tag,Time,Value,Q", "a,{t},1.5,{s}", [192, 192, 192, 0], {"a": 9}),
        ("Tag,Time,Value,IsGood", "a,{t},1.5,{s}", [True, True, True, False], {"a": 9}),
        ("Tag,Time,Value,Questionable", "a,{t},1.5,{s}", [True, True, True, False], {"a": 3}),
        ("Time,a,Status", "{t},1.5,{s}", ["No error", "Validation", "SensorFailure"], {"a": 4}),
        ("Time,a,Unit,b,Unit,Status", "{t},1,V,2,N,{s}", ["OK", "OK", "OK", "Bad"], {"a": 9, "b": 9}),
        ("Time,a,a flag,b,Status", "{t},1,N,2,{s}", ["OK", "OK", "OK", "Bad"], {"a": 9, "b": 9}),
        ("Time,a", "{t},1.5 {s}", "NNNC", {"a": 9}),
        ("time,a,quality,reasons", "{t},1.5,{s}", ["good,", "bad,missing: b"], {"a": 6, "reasons": 0}),
    ],
)
def test_a_status_rates_the_values_that_it_belongs_to(tmp_path, head, row, cells, counts):
    assert good_counts(read_lines(tmp_path, [head, *minutes(row, s=cells)])) == counts


@pytest.mark.parametrize("words", [["Running", "Standby", "Shutdown"], ["Chemical", "Local", "Commercial"]])
def test_the_states_of_a_plant_are_modes_and_no_faults(tmp_path, words):
    table = read_lines(tmp_path, ["Time,a,State", *minutes("{t},{i},{s}", s=np.repeat(words, 4))])
    assert good_counts(table) == dict.fromkeys(["a", *(f"State={word}" for word in words)], 12)


@pytest.mark.parametrize(
    ("heading", "cells", "option"),
    [
        ("Mode", ["Measure"] * 9 + ["Calibration"] * 3, "--status-column"),
        ("Code", [""] * 9 + ["C"] * 3, "--status-column"),
        ("Ind", ["OK"] * 9 + ["Z"] * 3, "--status-column"),
        ("S1", ["00"] * 9 + ["04"] * 3, "--status-column"),
        ("a flag", [4] * 9 + [0] * 3, "--good-status"),
        ("Furnace", [904, 905, 905, 904, 906], "--value-column"),
    ],
)
def test_a_column_that_may_change_the_numbers_is_asked_about(tmp_path, heading, cells, option):
    with pytest.raises(InputError, match=option):
        read_lines(tmp_path, [f"Time,a,{heading}", *minutes("{t},{i},{s}", s=cells)])


def test_numbers_that_take_turns_with_the_values_are_asked_about(tmp_path):
    lines = ["Time,Nr,a", *minutes("{t}:00,1,{i}\n{t}:20,2,90{i}.5", count=9)]
    with pytest.raises(InputError, match="'Nr' may number the assets"):
        read_lines(tmp_path, lines)
    assert read_lines(tmp_path, lines, asset_columns=("Nr",)).tags == ("1.a", "2.a")


@pytest.mark.parametrize("heading", ["SEC", "MS"])
def test_a_tag_may_be_named_like_a_part_of_the_time(tmp_path, heading):
    table = read_lines(tmp_path, [f"Time,{heading},a", *minutes("{t},{i}.5,1")])
    assert table.tags == (heading, "a")
    assert clock(table)[1] == "2026-01-01 08:01:00"


def test_ids_descriptions_and_alarm_states_do_not_upset_a_long_table(tmp_path):
    rows = minutes("{t},a,Fault count,1,No alarm,x{i}\n{t},b,Zero gas,2,{s},y{i}", s=["No alarm"] * 11 + ["High alarm"])
    table = read_lines(tmp_path, ["Time,Tag,Description,Value,Alarm state,ID", *rows])
    assert table.columns(["a", "b", "b.Alarm state=High alarm"]).sum(axis=0).tolist() == [12, 24, 1]


@pytest.mark.parametrize(
    ("head", "tags"),
    [
        (["Time,B1,,B2,", ",load,so2,load,so2"], ("B1 load", "B1 so2", "B2 load", "B2 so2")),
        (["Time,B1,B1,B2,B2", ",load,so2,load,so2"], ("B1 load", "B1 so2", "B2 load", "B2 so2")),
        (["Tag,a,,b,", "Unit,t/h,,C,", "Time,Min,Max,Min,Max"], ("a Min", "a Max", "b Min", "b Max")),
        (["Report", ",SO2,,,Flow", "Time,Value,min,max,Value"], ("SO2", "SO2 min", "SO2 max", "Flow")),
    ],
)
def test_a_merged_heading_names_every_column_under_it(tmp_path, head, tags):
    table = read(workbook(tmp_path / "book.xlsx", {"data": [*head, *minutes("{t},1,2,3,4")]}))
    assert table.columns(tags)[0].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "rows",
    [
        "\n".join(minutes("{t},B1,1\n,B2,2")).splitlines(),
        minutes("{t},{s},1", s=["B1"] + [""] * 11) + minutes("{t},{s},2", s=["B2"] + [""] * 11),
    ],
)
def test_a_merged_time_or_asset_holds_for_the_rows_below(tmp_path, rows):
    table = read(workbook(tmp_path / "book.xlsx", {"data": ["Time,Boiler,load", *rows]}))
    assert table.columns(["B1.load", "B2.load"]).tolist() == [[1, 2]] * 12


@pytest.mark.parametrize("is_in_title", [False, True])
def test_a_sheet_for_each_day_takes_the_date_from_its_name_or_title(tmp_path, is_in_title):
    sheets = {}
    for day in ("2026-03-16", "2026-03-17"):
        title = [f"Day: {day}", "Printed: 2026-04-01"] if is_in_title else []
        sheets[day[-2:] if is_in_title else day] = [*title, "Time,a,b", "08:00,1,1", "16:00,2,2", "00:00,3,3"]
    table = read(workbook(tmp_path / "book.xlsx", sheets))
    assert clock(table)[0] == "2026-03-16 08:00:00"
    assert np.diff(table.times).tolist() == [8 * HOUR] * 5


def test_each_day_of_a_report_has_the_date_of_its_own_title(tmp_path):
    day = ["Time,a,b", "06:00,1,1", "07:00,1,1", "22:00,2,2", "02:00,3,3"]
    table = read_lines(tmp_path, ["Day: 2026-03-16", *day, "Day: 2026-03-20", *day])
    assert [stamp[8:13] for stamp in clock(table)][2:6] == ["16 22", "17 02", "20 06", "20 07"]


def test_a_table_on_its_side_is_turned(tmp_path):
    table = read_lines(
        tmp_path, [",".join(["Tag,Unit", *minutes("{t}")]), ",".join(["a,t/h", *minutes("{i}")]), "b,%" + ",7" * 12]
    )
    assert table.columns(["a", "b"]).tolist() == [[i, 7] for i in range(12)]
    assert table.units == {"a": "t/h", "b": "%"}


@pytest.mark.parametrize("form", ["a row for each tag", "a row for each day"])
def test_a_turned_workbook_keeps_every_digit(tmp_path, form):
    values = [float(f"{1.23456789 * i}e-11") for i in range(1, 9)]
    cells = list(map(str, values))
    if form == "a row for each tag":
        lines = [["Tag", *minutes("{t}", 8)], ['leak 6" pipe', *cells]]
    else:
        lines = [["Date", "06:00", "12:00", "18:00", "24:00"], ["2026-03-16", *cells[:4]], ["2026-03-17", *cells[4:]]]
    table = read(workbook(tmp_path / "data.xlsx", {"Data": map(",".join, lines)}))
    np.testing.assert_allclose(table.values.ravel(), values, rtol=1e-14)


@pytest.mark.parametrize("marks", [1, 2, 12])
def test_an_inch_mark_in_a_cell_is_plain_text(tmp_path, recwarn, marks):
    notes = ['6" valve shut'] * marks + ["fine"] * (12 - marks)
    table = read_lines(tmp_path, ['time,note,flow 6" pipe', *minutes("{t},{note},{i}", note=notes)])
    assert table.columns(['flow 6" pipe']).ravel().tolist() == list(range(12))
    assert not recwarn.list


@pytest.mark.parametrize("seed", range(20))
def test_quotation_marks_are_read_as_the_csv_module_reads_them(tmp_path, recwarn, seed):
    rng = random.Random(seed)
    cells = ["1", "a b", '6"', '6" x 8"', 'a "b" c', '"a,b"', '"say ""a"""', '"two\nlines"']
    text = "".join(",".join(rng.choices(cells, k=3)) + "\r\n" for _ in range(20))
    (tmp_path / "data.csv").write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig"])))
    body = DelimitedSheet(tmp_path / "data.csv", ",").body(0, range(3))
    assert list(map(list, zip(*body.values(), strict=True))) == list(csv.reader(io.StringIO(text, newline="")))
    assert not recwarn.list


def test_a_row_for_each_day_and_a_column_for_each_hour_is_one_tag(tmp_path):
    table = read_lines(tmp_path, ["Date,06:00,12:00,18:00,24:00", "2026-03-16,1,2,3,4", "2026-03-17,5,6,7,8"])
    assert table.values.ravel().tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    assert clock(table)[3] == "2026-03-17 00:00:00"


def two_days_across(headings, date="2026-03-{}", label="Date"):
    """Give a row for each of two days. The values count up from 0 through both."""
    values = np.arange(2 * len(headings)).reshape(2, -1).astype(str)
    return [",".join([label, *map(str, headings)]), *(",".join([date.format(16 + i), *values[i]]) for i in (0, 1))]


@pytest.mark.parametrize(
    ("headings", "first", "step"),
    [
        (range(1, 25), "01:00", HOUR),
        (range(24), "00:00", HOUR),
        ([f"HE{hour:02}" for hour in range(1, 25)], "01:00", HOUR),
        (range(1, 49), "00:30", HOUR // 2),
        (["06:00", "12:00", "18:00", "00:00"], "06:00", 6 * HOUR),
    ],
)
@pytest.mark.parametrize("is_workbook", [False, True])
def test_the_hours_across_a_day_are_read_in_their_order(tmp_path, headings, first, step, is_workbook):
    lines = two_days_across(headings)
    table = read(workbook(tmp_path / "x.xlsx", {"data": lines})) if is_workbook else read_lines(tmp_path, lines)
    assert table.values.tolist() == [[value] for value in range(2 * len(headings))]
    assert clock(table)[0] == f"2026-03-16 {first}:00"
    assert set(np.diff(table.times)) == {step}


def test_numbered_tags_are_no_hours(tmp_path):
    lines = two_days_across(range(1, 25))
    assert len(read_lines(tmp_path, lines, value_columns=("1",)).tags) == 24
    assert len(read_lines(tmp_path, two_days_across(range(1, 25), "2026-03-16 08:{}")).tags) == 24
    assert len(read_lines(tmp_path, two_days_across(range(1, 25), "2026-03-16,08:{}", "Date,Time")).tags) == 24
    assert len(read_lines(tmp_path, two_days_across([f"T{number}" for number in range(1, 25)])).tags) == 24


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (two_days_across(range(1, 26)), "may be hours or days; give --value-column"),
        (two_days_across(range(1, 25), "2026,3,{}", "Year,Month,Day"), "may be hours or days"),
        (two_days_across(["12:00", "18:00", "00:00", "06:00"]), "run through midnight"),
        (["Date,Hour,a", *(f"2026-03-{day},{h},{h}.5" for day in (16, 17) for h in range(1, 26))], "parts of each day"),
        (["Date Time a b", *minutes("{t} {a} 20.5", a=[1, " ", 3, 4, 5, 6])], "line 3.*too few values"),
    ],
)
def test_cells_whose_time_or_tag_is_in_doubt_are_refused(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read_lines(tmp_path, lines)


def test_numbered_half_hours_are_neither_minutes_nor_assets(tmp_path):
    rows = [f"2026-03-{day},{slot},{slot}.5" for day in (16, 17) for slot in range(1, 49)]
    with pytest.raises(InputError, match="'Period' may number the parts of each day; give --time-column"):
        read_lines(tmp_path, ["Date,Period,a", *rows])
    named = read_lines(tmp_path, ["Date,Period,a", *rows], time_columns=("Date", "Period"))
    for table in (named, read_lines(tmp_path, ["Date,Time,a", *rows])):
        assert clock(table)[0] == "2026-03-16 00:30:00"
        assert np.diff(table.times).tolist() == [HOUR // 2] * 95


@pytest.mark.parametrize("is_across", [False, True])
def test_a_workbooks_24_00_ends_its_day(tmp_path, is_across):
    shares = [0.2, 0.4, 0.6, 0.8, 1]
    with xlsxwriter.Workbook(tmp_path / "x.xlsx") as book:
        sheet = book.add_worksheet()
        as_clock = book.add_format({"num_format": "hh:mm"})
        if is_across:
            sheet.write_column(0, 0, ["Date", "2026-03-16"])
            sheet.write_row(0, 1, shares, as_clock)
            sheet.write_row(1, 1, range(5))
        else:
            sheet.write_column(0, 0, ["Date", *["2026-03-16"] * 5])
            sheet.write_column(0, 1, ["Time", *shares], as_clock)
            sheet.write_column(0, 2, ["a", *range(5)])
    table = read(tmp_path / "x.xlsx")
    assert table.values.ravel().tolist() == list(range(5))
    assert clock(table)[-1] == "2026-03-17 00:00:00"


def test_two_boilers_whose_files_have_one_name_are_never_averaged(tmp_path):
    paths = [tmp_path / boiler / "trend.csv" for boiler in ("B1", "B2")]
    for path, row in zip(paths, ["{t},{i}", "{t},10{i}"], strict=True):
        path.parent.mkdir()
        path.write_text("\n".join(["time,load", *minutes(row)]))
    with pytest.raises(InputError, match="named 'trend'.*rename one"):
        read(paths)


def test_a_unit_that_changes_between_sheets_is_noted(tmp_path):
    sheets = {"old": ["time,a", ",t/h", *minutes("{t},{i}")], "new": ["time,a", ",kg/h", "2026-01-02 08:00,9000"]}
    assert "'a' is in 't/h' and in 'kg/h'" in read(workbook(tmp_path / "x.xlsx", sheets)).notes[0]


def test_only_a_bare_date_ends_a_span_with_its_whole_day():
    assert parse_span("..1970-01-02", ReadOptions())[1] == 2 * DAY - 1
    assert parse_span("..1970-01-02 8 AM", ReadOptions())[1] == DAY + 8 * HOUR


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        (["Date,Time,,a", "03/16/2026,11:00,AM,1", "03/16/2026,01:00,PM,2"], {}),
        (["Time,a", "03/16/2026 11 AM,1", "03/16/2026 1 PM,2"], {}),
        (["Time,a", "16. Mär 2026 11:00,1", "16. Mär 2026 13:00,2"], {}),
        (["Time,a", "16 de marzo de 2026 11:00,1", "16 - 三月 - 2026 13:00,2"], {}),
        (["Time,a", "16-MAR-26 11.00.00.000 AM,1", "16-MAR-26 01.00.00.000 PM,2"], {}),
        (["Date,From,To,a", "2026-03-16,09:00,11:00,1", "2026-03-16,11:00,13:00,2"], {}),
        (["监测日期：2026年3月16日", "时间,a", "10~11,1", "12~13,2"], {}),
        (["Stamp a", "2026-03-16 11:00 1", "2026-03-16 13:00 2"], {}),
        (["Year,DOY,MST,a", "2026,75,1100,1", "2026,75,1300,2"], {"time_columns": ("Year", "DOY", "MST")}),
        (["s,a", "1773658800.0,1", "1773666000.0,2"], {"time_format": "%s"}),
    ],
)
def test_more_spellings_of_a_morning_and_an_afternoon(tmp_path, lines, options):
    table = read_lines(tmp_path, lines, **options)
    assert clock(table) == ["2026-03-16 11:00:00", "2026-03-16 13:00:00"]
    assert table.tags == ("a",)


def test_a_12_hour_clock_without_am_and_pm_is_refused(tmp_path):
    with pytest.raises(InputError, match="without AM or PM"):
        read_lines(tmp_path, ["Time,a", *(f"2026-03-16 {hour}:00,{hour}" for hour in (10, 11, 12, 1, 2))])


def test_names_with_spaces_in_a_table_of_spaces_stay_whole_or_are_refused(tmp_path):
    rows = minutes("{t}  1  2")
    assert read_lines(tmp_path, ["Date  Time  Inlet flow  Outlet flow", *rows]).tags == ("Inlet flow", "Outlet flow")
    with pytest.raises(InputError, match="--heading-row 0"):
        read_lines(tmp_path, ["Date Time Inlet flow Outlet flow", *rows])


def test_a_line_of_settings_does_not_name_the_tags(tmp_path):
    lines = ["#,Axis,Temperature,red", *["#,Setting"] * 6, *minutes("{i},{t},1,2,3")]
    with pytest.raises(InputError, match="line 1 do not line up"):
        read_lines(tmp_path, lines)
    assert read_lines(tmp_path, lines, heading_row=0).columns(["3", "5"])[0].tolist() == [1, 3]


def test_any_number_of_summary_rows_is_left_out(tmp_path):
    footer = [f"{word},99" for word in ("Average", "Max", "Min", "Daily total", "平均值", "最大值", "排放总量")]
    assert read_lines(tmp_path, ["Time,a", *minutes("{t},1"), *footer]).values.ravel().tolist() == [1] * 12


def test_blocks_without_any_value_are_refused(tmp_path):
    with pytest.raises(InputError, match="none of its rows has a good value"):
        read_lines(tmp_path, ["Time,a,Time,b", *minutes("{t}:{s},,{t}:{u},", s=["01", "44", "13"], u=["07", "31"])])


def test_negatives_as_a_ledger_writes_them_and_a_tag_in_wide_letters(tmp_path):
    rows = minutes("{t},{tag},{v}", count=3, tag=["ｄｐ", "dp", "dp"], v=["(2.5)", "1.5-", "+ 3"])
    table = read_lines(tmp_path, ["Time,Tag,Value", *rows])
    assert table.tags == ("dp",)
    assert table.values.ravel().tolist() == [-2.5, -1.5, 3]


def test_a_tag_of_the_whole_plant_needs_no_asset(tmp_path):
    table = read_lines(tmp_path, ["Time,Boiler,Tag,Value", *minutes("{t},B1,load,1\n{t},B2,load,2\n{t},,ambient,3")])
    assert table.columns(["B1.load", "B2.load", "ambient"]).tolist() == [[1, 2, 3]] * 12


def test_a_sheet_with_priorities_and_sentences_is_a_log_of_events(tmp_path):
    log = ["Time,Tag,Text,Priority,Value", *minutes("{t},a,{s},2,99", s=["Level is high", "Back to normal"])]
    table = read(workbook(tmp_path / "book.xlsx", {"Trend": ["Time,a", *minutes("{t},1")], "Log": log}))
    assert table.values.ravel().tolist() == [1] * 12


def test_of_several_units_the_one_beside_the_value_counts(tmp_path):
    table = read_lines(tmp_path, ["Time,Tag,depth_unit,Method,Result,result_unit", *minutes("{t},a,m,x,1,mg/l")])
    assert table.units == {"a": "mg/l"}


def test_a_date_after_the_values_of_a_long_table_begins_no_table(tmp_path):
    rows = minutes("{t},a,1,2026-02-01 09:{i:02},7")
    assert read_lines(tmp_path, ["Time,Tag,Value,Analysis date,Method", *rows]).tags == ("a",)


def test_a_few_remarks_beside_values_that_jump_name_no_assets(tmp_path):
    remarks = ["shift change"] * 2 + [""] * 8 + ["visit"] * 2
    table = read_lines(
        tmp_path, ["Time,a,Remark", *minutes("{t},{v},{s}", s=remarks, v=[1, 1.1, *[0, 50] * 4, 1, 1.1])]
    )
    assert good_counts(table) == {"a": 12}


@pytest.mark.parametrize(
    ("heading", "notes"),
    [
        ("part", ['6" valve']),
        ("part", ['6"valve', '8"valve']),
        ("part", ["4 bags added", "", ""]),
        ("crew", ["2nd shift", "3rd shift"]),
        ("Note", ["2 pumps", "", ""]),
        ("Operator comments", ["5", "washed", "refilled"]),
        ("Comments", [""]),
    ],
)
def test_text_that_begins_with_a_number_is_no_tag(tmp_path, heading, notes):
    table = read_lines(tmp_path, [f"time,{heading},flow", *minutes("{t},{note},{i}.5", note=notes)])
    assert [tag for tag in table.tags if tag not in table.not_on_plc] == ["flow"]
    assert repr(heading) in " ".join(table.notes)


@pytest.mark.parametrize("unit", ["deg C", "mm Hg", "% vol", "kg / h", "Nm3/h", '" WC', "mg/L as N"])
def test_a_unit_may_have_several_symbols(tmp_path, unit):
    table = read_lines(tmp_path, ["time,reading,flow", *minutes("{t},{i}.5 {unit},3", unit=[unit])])
    assert table.columns(["reading"]).ravel().tolist() == [i + 0.5 for i in range(12)]
    assert table.units == {"reading": unit}


@pytest.mark.parametrize(
    ("heading", "words", "options"),
    [
        ("path,MEASURE,speed", ["A"], {}),
        ("pump,Result,speed", ["east"] * 6 + ["west"] * 6, {}),
        ("spare,flow_avg,speed_avg", ["1.#QNAN"], {}),
        ("Name,flow_avg,speed", ["north"], {}),
        ("place,flow,speed", ["north"], {"value_columns": ("flow",)}),
    ],
)
def test_a_column_of_words_does_not_make_a_wide_table_long(tmp_path, heading, words, options):
    table = read_lines(tmp_path, [f"time,{heading}", *minutes("{t},{word},{i}.5,1{i}.25", word=words)], **options)
    expected = [[i + 0.5, float(f"1{i}.25")] for i in range(12)]
    assert table.columns(heading.split(",")[1:]).tolist() == expected


def test_a_column_of_units_may_follow_each_tag(tmp_path):
    heading = "time,power,Unit,factor,Unit,current,Unit"
    table = read_lines(tmp_path, [heading, *minutes("{t},{i}.5,kW,0.8,,3.5,A")])
    assert table.tags == ("power", "factor", "current")
    assert table.units == {"power": "kW", "current": "A"}

    lines = [heading, *minutes("{t},{i}.5,{unit},0.8,,3.5,A", unit=["kW"] * 8 + ["MW"] * 4)]
    with pytest.raises(InputError, match="'power' is in 'kW', 'MW'; give --asset-column 3 "):
        read_lines(tmp_path, lines)
    assert {"kW.power", "MW.power"} <= set(read_lines(tmp_path, lines, asset_columns=("3",)).tags)


def test_a_lone_degree_sign_is_no_chinese_character(tmp_path):
    lines = ["Time\tLevel [m]\tTemperature [°C]", *minutes("{t}\t10.{i}\t8.5", count=60)]
    (tmp_path / "data.txt").write_text("\n".join(lines), encoding="cp1252")
    assert read(tmp_path / "data.txt").tags == ("Level [m]", "Temperature [°C]")


@pytest.mark.parametrize("taken", ["2026-03-{day} 06:00", "{serial}.25"])
def test_a_lab_sheet_may_give_its_reporting_times_as_serial_days(tmp_path, taken):
    lines = [f"{taken.format(day=14 + i, serial=46_095 + i)},2{i}.5,{46_095 + i}.5" for i in range(8)]
    (tmp_path / "lab.csv").write_text("\n".join(["time,value,reported", *lines]), encoding="utf-8")
    references, _ = read_references(tmp_path / "lab.csv")
    assert [reference.reported - reference.time for reference in references] == [6 * HOUR] * 8


def test_a_reported_result_may_look_like_a_serial_day(tmp_path):
    lines = ["time,Reported solids", *minutes("{t},{solids}", solids=[31_000, 32_500])]
    (tmp_path / "lab.csv").write_text("\n".join(lines), encoding="utf-8")
    assert [reference.value for reference in read_references(tmp_path / "lab.csv")[0]] == [31_000, 32_500] * 6
