"""A file as people save it gives the same table as a clean one, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest

from softsense import InputError, Reference
from softsense_train import ReadOptions, Table, read, read_references
from softsense_train.historian.grid import phase_of, usual_step

TIMES = pd.date_range("2026-03-12 22:00", periods=8, freq="30min")
FRAME = pd.DataFrame({"time": TIMES, "机组负荷 MW": np.arange(8) * 100.25 + 950, "烟气含氧量": np.arange(8) / -8})
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
LONG = FRAME.melt("time", var_name="Tag Name", value_name="Value")


def read_text(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "data.csv").write_bytes(text.encode(encoding))
    return read(tmp_path / "data.csv", ReadOptions(**options))


def dates(spelling):
    return FRAME.to_csv(index=False, date_format=spelling)


def assert_clean(table):
    assert table.times.tolist() == TIMES.as_unit("ms").astype(int).tolist()
    np.testing.assert_array_equal(table.columns(FRAME.columns[1:]), FRAME.iloc[:, 1:])


SAVED = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded": CLEAN.replace(",", " , "),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "decimal comma": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal comma": FRAME.to_csv(index=False, decimal=","),
    "thousands": FRAME.to_csv(index=False, float_format="{:,.3f}".format),
    "title": f"Unit 1 report\nExported,2026-04-01 10:00\n\n{CLEAN}",
    "units": f"{HEADER}\n,MW,%\n{BODY}",
    "footer": f"{CLEAN}\n,,\nTotal,1,2\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "newest first": FRAME[::-1].to_csv(index=False),
    "repeated rows": CLEAN + BODY,
    "time last": FRAME.iloc[:, ::-1].to_csv(index=False),
    "index column": FRAME.to_csv(),
    "date and time apart": CLEAN.replace(HEADER, f"Date,{HEADER}").replace(" 2", ",2").replace(" 0", ",0"),
    "day first": dates("%d/%m/%Y %H:%M"),
    "month first": dates("%m/%d/%Y %I:%M:%S %p"),
    "month names": dates("%d-%b-%y %H:%M:%S"),
    "dots": dates("%Y.%m.%d %H:%M:%S.000"),
    "long": LONG.to_csv(index=False),
    "long, bare": LONG.sort_values("time").to_csv(index=False, header=False),
    "long, any names": LONG.set_axis(["when", "what", "value"], axis=1).to_csv(index=False, sep=";", decimal=","),
    "blocks": FRAME.iloc[:, [0, 1, 0, 2]].to_csv(index=False),
    "blocks under their tags": f"{FRAME.columns[1]},,{FRAME.columns[2]},\nTimestamp,Value,Timestamp,Value\n"
    + FRAME.iloc[:, [0, 1, 0, 2]].to_csv(index=False, header=False),
    "start and end of each span": FRAME.assign(start=TIMES - pd.Timedelta("30min"))
    .iloc[:, [3, 0, 1, 2]]
    .to_csv(index=False),
    "codes and units": f"{HEADER}\n,10MKA01CE001,10HNA10CQ001\n,MW,%\n{BODY}",
    "midnight bare": CLEAN.replace(" 00:00:00", ""),
    "offset": FRAME.assign(time=TIMES.tz_localize("UTC").tz_convert("+08:00")).to_csv(index=False),
    "serial days": FRAME.assign(time=(TIMES.to_julian_date() - 2415018.5).to_numpy().round(6)).to_csv(index=False),
    "epoch seconds": FRAME.assign(time=TIMES.as_unit("s").astype(int)).to_csv(index=False),
}


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_same_table(tmp_path, way):
    assert_clean(read_text(tmp_path, SAVED[way]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_each_usual_encoding_gives_the_same_table(tmp_path, encoding):
    assert_clean(read_text(tmp_path, CLEAN, encoding))


@pytest.mark.parametrize("name", ["m³/h", "Noë Lötâ-Foçmîrü", "Goto 👨‍🔧 ✅", "25 ℃, 34 µm"])
def test_utf8_is_never_taken_for_a_code_page(tmp_path, name):
    assert read_text(tmp_path, f'time,"{name}"\n2026-01-01,1').tags == (name,)


def test_western_names_survive_a_windows_code_page(tmp_path):
    text = CLEAN.replace(HEADER, "time,Température °C,Débit m³/h")
    assert read_text(tmp_path, text, "cp1252").tags == ("Température °C", "Débit m³/h")


def test_several_files_join_by_time_and_by_tag(tmp_path):
    parts = [FRAME.iloc[:5, :2], FRAME.iloc[3:, :2], FRAME.iloc[:, [0, 2]]]
    for i, part in enumerate(parts):
        part.to_csv(tmp_path / f"{i}.csv", index=False)
    assert_clean(read(sorted(tmp_path.iterdir())))


def test_error_strings_become_bad_cells_and_are_counted(tmp_path):
    table = read_text(tmp_path, CLEAN.replace("1050.25", "I/O Timeout").replace("1150.5", "").replace("1250.75", "inf"))
    assert np.isnan(table.values[:, 0]).tolist() == [False, True, True, True, False, False, False, False]
    assert "no good number in 2 of its cells, first on line 3: 'I/O Timeout'" in table.notes[0]


def test_a_file_without_stamps_takes_a_period(tmp_path):
    table = read_text(tmp_path, FRAME.iloc[:, 1:].to_csv(index=False), period=5000)
    assert np.diff(table.times).tolist() == [5000] * 7


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d.%m.%y %H:%M"])
def test_a_log_that_runs_through_midnight_shows_its_date_order(tmp_path, spelling):
    earlier = FRAME.assign(time=TIMES - pd.Timedelta(days=7)).to_csv(index=False, date_format=spelling)
    assert pd.Timestamp(read_text(tmp_path, earlier).times[0], unit="ms") == pd.Timestamp("2026-03-05 22:00")


def test_dates_that_the_file_leaves_open_follow_the_option(tmp_path):
    text = "time,a\n01/02/2026 10:00,1\n01/02/2026 11:00,2\n"
    months = [
        pd.Timestamp(read_text(tmp_path, text, date_order=order).times[0], unit="ms").month
        for order in ("day-first", "month-first")
    ]
    assert months == [2, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        (HEADER, "no rows of numbers"),
        ("a,b\n1,2\n3,4\n", "--period"),
        ("time,a\n01/02/2026 10:00,1\n01/02/2026 11:00,2\n", "'01/02/2026 10:00'.*--day-first or --month-first"),
        ("time,a\n13/02/2026,1\n14/02/2026,1\n02/15/2026,2\n", "day-first, but '02/15/2026' is month-first"),
        ("time;a\n2026-01-01;1,234\n2026-01-02;2,345\n", "'1,234'.*--decimal"),
        (CLEAN.replace("1050.25", "1050,25"), "line 3.*beyond the last named column"),
        ("time,a\n" + "2026-01-01,1\nsoon,2\n2026-01-02,1\n" * 9, "no usable time in 9 of its rows, first on line 3"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"data.csv.*{message}"):
        read_text(tmp_path, text)


def test_a_name_that_looks_like_a_formula_is_written_as_text_and_read_back(tmp_path):
    table = Table(np.array([0, 1500]), ("=1+1", "b"), np.array([[1, np.nan], [2, 3]]))
    table.save(tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("time,'=1+1,b\n1970-01-01T00:00:00.000Z,1.0,\n")
    assert read(tmp_path / "out.csv").tags == table.tags


def test_lab_results_are_known_at_their_sample_time_unless_reported_later(tmp_path):
    rows = [
        "Value;Time;Reported",
        "1,5;1970-01-01 00:01;1970-01-01 00:03",
        "2,5;1970-01-01 00:02;",
        "n/a;1970-01-01 00:04;",
    ]
    (tmp_path / "lab.csv").write_text("\n".join([*rows, rows[1]]))
    references, notes = read_references(tmp_path / "lab.csv")
    assert references == [Reference(60_000, 1.5, 180_000), Reference(120_000, 2.5, 120_000)]
    assert "line 4: 'n/a'" in notes[0]


def test_jittered_stamps_still_fall_one_to_a_row():
    times = np.arange(500) * 60_000 + np.random.default_rng(0).integers(-900, 900, 500)
    assert usual_step(times) == 60_000
    assert len(set(-((phase_of(times, 60_000) - times) // 60_000))) == 500
