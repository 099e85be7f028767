"""Exports beyond one tidy CSV file: workbooks, long tables, local time, change-only logging and tag lists."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from peers.programs import softsense
from softsense import InputError
from softsense_train import ReadOptions, Recipe, inspect, read, read_references, train

NAN = np.nan
MINUTE = 60_000


def read_lines(tmp_path, lines, **options):
    (tmp_path / "data.csv").write_text("\n".join(lines), encoding="utf-8")
    return read(tmp_path / "data.csv", ReadOptions(**options))


def utc(table):
    return pd.to_datetime(table.times, unit="ms").strftime("%H:%M").tolist()


def test_a_workbook_with_a_cover_a_title_and_a_sheet_a_day(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "saved as.csv", {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
        book.add_worksheet("cover").write(0, 0, "Unit 1")
        for day in (1, 2):
            sheet = book.add_worksheet()
            rows = [["Report"], [], ["Time", "load", "leak"], ["", "MW", "g/s"]]
            rows += [[pd.Timestamp(2026, 3, day, hour), 100 * day + hour / 3, 1.5e-12] for hour in range(3)]
            rows[5][2] = "I/O Timeout"
            for i, row in enumerate(rows):
                sheet.write_row(i, 0, row)
    table = read(tmp_path / "saved as.csv")
    assert (table.tags, table.units, table.bad_cells) == (("load", "leak"), {"load": "MW", "leak": "g/s"}, {"leak": 2})
    assert pd.Timestamp(table.times[4], unit="ms") == pd.Timestamp(2026, 3, 2, 1)
    np.testing.assert_allclose(
        table.values[3:], [[200, 1.5e-12], [200 + 1 / 3, NAN], [200 + 2 / 3, 1.5e-12]], rtol=1e-14
    )
    assert any("line 6: 'I/O Timeout'" in note for note in table.notes)


def test_numbers_that_a_workbook_holds_as_text_follow_its_decimal_comma(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "x.xlsx") as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(
            [["time", "a", "b", "c"], ["2026-01-01", "1,5", "24.746", 0.25], ["2026-01-02", "2,5", "25.100", 1.125]]
        ):
            sheet.write_row(i, 0, row)
    assert read(tmp_path / "x.xlsx").values.tolist() == [[1.5, 24746, 0.25], [2.5, 25100, 1.125]]


def test_parquet_keeps_its_zone_and_its_digits(tmp_path):
    times = pl.datetime_range(
        pl.datetime(2026, 1, 1, 8), pl.datetime(2026, 1, 1, 10), "1h", time_zone="Asia/Shanghai", eager=True
    )
    pl.DataFrame({"a": [1 / 3, None, 3], "at": times, "on": [True, False, True]}).write_parquet(tmp_path / "x.parquet")
    table = read(tmp_path / "x.parquet", ReadOptions(timezone="Europe/Berlin"))
    assert utc(table) == ["00:00", "01:00", "02:00"]
    np.testing.assert_array_equal(table.values, [[1 / 3, 1], [NAN, 0], [3, 1]])


def test_columns_split_by_spaces_under_prose(tmp_path):
    table = read_lines(tmp_path, ["Column data, as logged", "", "", "  1.5e-001   2", "  2.5e-001  30"], period=1000)
    assert (table.tags, table.values.tolist()) == (("1", "2"), [[0.15, 2], [0.25, 30]])


@pytest.mark.parametrize(
    ("heading", "good", "bad"),
    [
        ("Quality", "Good", "Bad: comm"),
        ("Quality", "192", "0"),
        ("Validity", "1", "0"),
        ("Status", "0", "-248"),
        ("Status", "", "Uncertain"),
    ],
)
def test_only_good_quality_counts(tmp_path, heading, good, bad):
    lines = [f"2026-01-01 00:0{i},{tag},{i},{bad if (i, tag) == (1, 'a') else good}" for i in range(3) for tag in "ab"]
    table = read_lines(tmp_path, [f"Time,Tag,Value,{heading}", *lines])
    np.testing.assert_array_equal(table.values, [[0, 0], [NAN, 1], [2, 2]])


def test_a_quality_column_beside_each_tag(tmp_path):
    table = read_lines(
        tmp_path, ["time,a,a Quality,b,b Quality", "2026-01-01 00:00,1,192,2,0", "2026-01-01 00:01,3,8,4,192"]
    )
    assert table.tags == ("a", "b")
    np.testing.assert_array_equal(table.values, [[1, NAN], [NAN, 4]])


def test_change_only_logging_is_held_forward_but_not_for_ever_and_never_backwards(tmp_path):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2026-01-01")
    seconds = {
        "fast": rng.integers(5, 20, 2000).cumsum(),
        "slow": rng.integers(30, 200, 100).cumsum() + 600,
        "other": rng.integers(5, 20, 2000).cumsum(),
    }
    lines = [f"{start + pd.Timedelta(seconds=s)},{tag},{s}" for tag, logged in seconds.items() for s in logged]
    table = read_lines(tmp_path, ["time,tag,value", *lines], hold=5 * MINUTE)
    now = (table.times - table.times[0]) // 1000 + (table.times[0] // 1000) % 86_400
    slow = table.columns(["slow"])[:, 0]
    last = np.append(NAN, seconds["slow"])[seconds["slow"].searchsorted(now, side="right")]
    np.testing.assert_array_equal(slow, np.where(now - last <= 300, last, NAN))
    assert set(np.diff(table.times)) == {10_000}
    by_default = read(tmp_path / "data.csv").columns(["slow"])[:, 0]
    assert np.isfinite(by_default[np.isfinite(slow)]).all()
    assert np.isnan(by_default[-100:]).all()


def test_an_outage_is_not_held_forward_but_a_slower_tag_is(tmp_path):
    lines = [f"2026-01-01 00:{i:02},{'' if 10 < i < 40 else i},{'' if i % 5 else i}" for i in range(60)]
    table = read_lines(tmp_path, ["time,failed,slower", *lines])
    assert np.isnan(table.values[11:40, 0]).all()
    assert table.values[:, 1].tolist() == [i - i % 5 for i in range(60)]
    assert len(table.logged("slower")[0]) == 12


def test_cut_off_seconds_are_distinct_samples(tmp_path):
    table = read_lines(tmp_path, ["time,a", *(f"2026-01-01 00:0{i // 4},{i}" for i in range(12))])
    assert (table.times - table.times[0]).tolist() == [15_000 * i for i in range(12)]
    assert table.values[:, 0].tolist() == list(range(12))


@pytest.mark.parametrize("order", ["as logged", "newest first", "sorted"])
@pytest.mark.parametrize("step", ["1h", "15min"])
def test_daylight_saving_gives_an_unbroken_log(tmp_path, order, step):
    times = pd.date_range("2026-10-24 20:00", "2026-10-25 06:00", freq=step, tz="UTC")
    lines = [f"{time:%Y-%m-%d %H:%M},{100 + i}" for i, time in enumerate(times.tz_convert("Europe/Berlin"))]
    lines = {"as logged": lines, "newest first": lines[::-1], "sorted": sorted(lines)}[order]
    table = read_lines(tmp_path, ["time,a", *lines], timezone="Europe/Berlin")
    assert table.times.tolist() == times.as_unit("ms").astype(int).tolist()
    assert (np.diff(table.values[:, 0]) == 1).all()


def test_an_unknown_zone_is_refused(tmp_path):
    with pytest.raises(InputError, match="no time zone 'Berlin'"):
        read_lines(tmp_path, ["time,a", "2026-01-01 00:00,1"], timezone="Berlin")


def test_a_mean_stamped_at_its_start_is_known_only_at_its_end(tmp_path):
    table = read_lines(tmp_path, ["time,a", "2026-01-01 00:00,1", "2026-01-01 00:05,2"], rows="mean-start")
    assert utc(table) == ["00:05", "00:10"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_tag_list_gives_units_and_names_and_keeps_to_the_plc(tmp_path, encoding):
    listing = "I/O list\n\nTag;Alias;Unit;PLC\n10FT01;flow;m³/h;yes\n10PT02;;bar;no\nAT03;SO2;mg/m³;\n"
    (tmp_path / "tags.csv").write_text(listing, encoding=encoding)
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    stamps = pd.date_range("2026-01-01", periods=300, freq="1min")
    lines = [f"{stamps[i]},{a[i]},{b[i]},{b[i - 1]},{a[i - 2] + b[i - 3]}" for i in range(300)]
    table = read_lines(tmp_path, ["time,10FT01,10PT02,unlisted,AT03", *lines], tags=str(tmp_path / "tags.csv"))
    spec = train(table, Recipe(target="AT03")).bundle.spec
    assert [(entry.tag, entry.unit) for entry in spec.inputs] == [("flow", "m³/h")]
    assert (spec.output.tag, spec.output.unit) == ("SO2", "mg/m³")


def test_inspect_reports_gaps_spikes_and_suspect_spans(tmp_path):
    values = np.random.default_rng(0).normal(50, 2, 400).round(2)
    values[30] = 9000
    values[100:130] = 51.5
    stamps = pd.date_range("2026-01-01", periods=500, freq="1min").delete(range(200, 300))
    pd.DataFrame({"time": stamps, "a": values, "copy": values, "n": range(400)}).to_csv(tmp_path / "x.csv", index=False)
    inspection = json.loads(softsense("inspect", "x.csv", "--json", "--out", "tidy.csv", cwd=tmp_path).stdout)
    assert (inspection["rows"], inspection["period_s"]) == (400, 60)
    assert [gap["start"][11:16] for gap in inspection["gaps"]] == ["03:19"]
    assert [tag["no_input"] for tag in inspection["tags"]] == [None, "is a copy of 'a'", "only counts up"]
    assert inspection["tags"][0]["spikes"] == 1
    assert [span["what"] for span in inspection["tags"][0]["suspect"]] == ["frozen"]
    assert pd.read_csv(tmp_path / "tidy.csv").a.tolist() == values.tolist()


def test_past_the_row_budget_a_period_is_suggested(tmp_path, monkeypatch):
    monkeypatch.setattr("softsense_train.dataset.prepare.MAX_DATASET_ROWS", 10)
    with pytest.raises(InputError, match="60 rows.*--period 10min"):
        train(read_lines(tmp_path, ["time,a,y", *(f"2026-01-01 00:{i:02},1,2" for i in range(60))]), Recipe(target="y"))


@pytest.mark.parametrize(
    ("name", "rows", "tags", "mean", "bad_cells"),
    [
        ("scrubber.xls", 1058, 21, ("#1净烟气SO2基准浓度", 24.881), 0),
        ("logger_gbk.csv", 361, 5, ("大气压", 100.4317), 0),
        ("dcs_utf16.csv", 600, 32, ("THRPRESS.UNIT1@W3", 16.6862), 0),
        ("wincc_long.csv", 500, 9, None, 146),
        ("pi_datalink.csv", 108_314, 2, None, 22),
        ("incinerator_ocr.csv", 1499, 56, None, 120),
        ("sinter_no_time.xlsx", 2442, 61, None, 0),
        ("turbine_no_time.csv", 7411, 11, None, 0),
        ("debutanizer_no_header.txt", 295, 8, None, 0),
    ],
)
def test_real_exports(real_data, name, rows, tags, mean, bad_cells):
    path = real_data / "exports" / name
    if "_no_" in name:
        with pytest.raises(InputError, match="--period"):
            read(path)
    inspection = inspect(read(path, ReadOptions(period=1000 if "_no_" in name else None)))
    assert (inspection.rows, len(inspection.tags)) == (rows, tags)
    assert sum(tag.bad_cells for tag in inspection.tags) == bad_cells
    if mean:
        assert {tag.tag: tag.mean for tag in inspection.tags}[mean[0]] == pytest.approx(mean[1], rel=2e-5)


def minutes(template, count=12):
    return [template.format(t=f"2026-01-01 08:{i:02}", i=i) for i in range(count)]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["Time,Asset,Tag,Value", *minutes("{t},B1,flow,{i}"), *minutes("{t},B2,flow,1{i}")],
            {"B1.flow": 3, "B2.flow": 13},
        ),
        (["Time,ID,Value", *minutes("{t},7,{i}"), *minutes("{t},8,1{i}")], {"7": 3, "8": 13}),
        (["result,_time,_field,_value", *minutes("x,{t},a,{i}"), *minutes("x,{t},b,1{i}")], {"a": 3, "b": 13}),
        (["Time,Tag,Min,Max,Average", *minutes("{t},a,0,99,{i}"), *minutes("{t},b,0,99,1{i}")], {"a": 3, "b": 13}),
        (["Tag: FI101", "Time,Value", *minutes("{t},{i}")], {"FI101": 3}),
        (
            ["Time,TS-101,Time in service,质量流量1", *minutes("{t},{i},1{i},2{i}")],
            {"TS-101": 3, "Time in service": 13, "质量流量1": 23},
        ),
        (
            ["Time,Signal strength,Value A,Status A,Status B", *minutes("{t},{i},5,1,0")],
            {"Signal strength": 3, "Value A": 5, "Status A": 1, "Status B": 0},
        ),
        (["Time,a,a Status,b", *minutes("{t},{i},Good,1", 3), "2026-01-01 08:03,0,Bad,1"], {"a": None, "b": 1}),
        (
            [
                "NAME,IP_TREND_TIME,IP_TREND_VALUE,IP_TREND_QSTATUS",
                *minutes("a,{t},1,Good", 3),
                "a,2026-01-01 08:03,0,Bad",
                *minutes("b,{t},2,Good"),
            ],
            {"a": None, "b": 2},
        ),
        (["Tag,Time,Value,Status", *minutes("a,{t},1,0x80000000"), *minutes("b,{t},2,0x0", 4)], {"b": 2}),
        (
            ["FI101,,TI102,", "Number of Values:,12,Number of Values:,12", *minutes("{t},{i},{t},1{i}")],
            {"FI101": 3, "TI102": 13},
        ),
        (["Time,Date,a", *(f"08:0{i},2026-01-01,{i}" for i in range(6))], {"a": 3}),
        (["t_stamp,a", *(f"{1767254400000 + 60000 * i},{i}" for i in range(6))], {"a": 3}),
        (["Time,a", *minutes("{t},{i}", 3), "2026-01-01 08:03,-9999"], {"a": None}),
    ],
)
def test_each_column_gets_its_true_role(tmp_path, lines, expected):
    table = read_lines(tmp_path, lines)
    assert utc(table)[3] == "08:03"
    row = {tag: None if np.isnan(value) else value for tag, value in zip(table.tags, table.values[3], strict=True)}
    assert row == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["Time,a,b", *minutes("{t},1,2"), "Time,b,a", "2026-01-01 09:00,2,1"], "line 14: 'b' begins another table"),
        (["a", "Time,Value", *minutes("{t},1"), "b", "Time,Value", *minutes("{t},2")], "begins another table"),
        (["Date,Slot,a", *(f"2026-01-01,{i},{i}" for i in range(9))], "no time of day; give --time-column"),
        (["Time,a", *minutes("week 1 + {i},{i}")], "week 1 \\+ 0' cannot be read as a time; give --time-format"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        read_lines(tmp_path, lines)


def test_24_00_ends_its_day(tmp_path):
    table = read_lines(tmp_path, ["Time,a", "2026-01-01 23:00,1", "2026-01-01 24:00,2", "2026-01-02 01:00,3"])
    assert np.diff(table.times).tolist() == [60 * MINUTE] * 2


def test_a_lab_file_with_a_column_that_changes_its_meaning_is_not_half_read(tmp_path):
    path = tmp_path / "lab.csv"
    path.write_text("time,value,Reported at\n1970-01-01 00:00,1,1970-01-01 00:01")
    assert read_references(path)[0][0].reported == MINUTE
    path.write_text("time,analyte,value\n1970-01-01 00:00,SO2,50\n1970-01-01 00:01,pH,5")
    with pytest.raises(InputError, match="give --reference-column, and choose 'SO2' or 'pH'"):
        read_references(path)
    path.write_text("time,value,Signed\n1970-01-01 00:00,1,1970-01-01 00:01")
    with pytest.raises(InputError, match="'Signed' changes what the rows mean"):
        read_references(path)
