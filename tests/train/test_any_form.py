"""One table, written in a random mix of the forms that exports have, comes back or is refused with its cause."""

import csv
import io
import random

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from softsense import InputError
from softsense_train import read

TAGS = {"FT101": "t/h", "Gas temp": "°C", "烟气SO2": "mg/m3"}
ROWS = 40

# Each gives the headings of the time's columns, and their cells for one stamp.
TIME_FORMS = {
    "iso": (["time"], lambda t: [f"{t:%Y-%m-%dT%H:%M:%S}Z"]),
    "nanoseconds": (["Timestamp"], lambda t: [f"{t:%Y-%m-%d %H:%M:%S}.000000000"]),
    "day first": (["Zeit"], lambda t: [f"{t:%d.%m.%Y %H:%M}"]),
    "am and pm": (["Date/Time"], lambda t: [f"{t:%m/%d/%Y %I:%M:%S %p}"]),
    "apostrophe": (["Time"], lambda t: [f"'{t:%Y/%m/%d %H:%M:%S}"]),
    "compact": (["DataTime"], lambda t: [f"{t:%Y%m%d%H%M%S}"]),
    "compact minutes": (["time"], lambda t: [f"{t:%Y%m%d%H%M}"]),
    "basic iso": (["time"], lambda t: [f"{t:%Y%m%dT%H%M%S}Z"]),
    "java": (["t_stamp"], lambda t: [f"{t + pd.Timedelta('1h'):%a %b %d %H:%M:%S CET %Y}"]),
    "sas": (["when"], lambda t: [f"{t:%d%b%Y:%H:%M:%S}".upper()]),
    "chinese": (["监测时间"], lambda t: [f"{t.year}年{t.month}月{t.day}日{t.hour}时{t.minute:02}分"]),
    "epoch ms": (["t_stamp"], lambda t: [str(t.value // 10**6)]),
    "epoch ns": (["time"], lambda t: [str(t.value)]),
    "date and clock": (["Date", "Time"], lambda t: [f"{t:%d-%b-%y}", f"{t:%H:%M:%S}"]),
    "date and hhmm": (["Date", "Time"], lambda t: [f"{t:%Y%m%d}", f"{t:%H%M}"]),
    "date, hour and minute": (["Date", "Hour", "Minute"], lambda t: [f"{t:%Y-%m-%d}", str(t.hour), str(t.minute)]),
    "all parts": (["Year", "Month", "Day", "Hour", "Min"], lambda t: [*map(str, t.timetuple()[:5])]),
    "spans": (["Date", "Period"], lambda t: span_cells(t - pd.Timedelta("30min"))),
}
STATUS_FORMS = [("Quality", "Good", "Bad"), ("Status", "N", "C"), ("数据状态", "正常", "校准"), ("Flag", "", "E")]
STATUS_FORMS += [("Quality", "192", "0"), ("Valid", "Y", "N")]
BAD_CELLS = ["I/O Timeout", "999999999", "-999999999", "+OVER", "-9999", "****"]


def span_cells(start):
    return [f"{start:%d %b %Y}", f"{start:%H:%M}-{start + pd.Timedelta('29min'):%H:%M}"]


class Export:
    """A table of known values, and one random way of writing it."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        numbers = np.random.default_rng(seed)
        self.times = pd.date_range(f"2026-01-{rng.randint(1, 27):02} 09:00", periods=ROWS, freq="30min")
        self.assets = rng.choice([[""], [""], ["B1", "B2"], ["1", "2"]])
        self.truth = {}
        for asset in self.assets:
            for tag in TAGS:
                values = numbers.uniform(20, 900) + numbers.normal(size=ROWS).cumsum()
                self.truth[asset, tag] = np.where(numbers.random(ROWS) < 0.06, np.nan, values.round(2))
                self.truth[asset, tag][[0, -1]] = values[[0, -1]].round(2)
        self.time_form = rng.choice(list(TIME_FORMS))
        self.is_long = rng.random() < 0.4
        self.status = rng.choice([None, rng.choice(STATUS_FORMS)])
        self.units_in_cells = rng.random() < 0.2
        self.separator = rng.choice([",", ";", "\t", "xlsx"])
        self.decimal = "," if self.separator == ";" and rng.random() < 0.7 else "."

    def value_cells(self, asset, tag, row):
        value = self.truth[asset, tag][row]
        is_bad = np.isnan(value)
        text = f"{55.5 if is_bad else value:.2f}".replace(".", self.decimal)
        if self.units_in_cells:
            text += f" {TAGS[tag]}"
        if self.status:
            return [text, self.status[2] if is_bad else self.status[1]]
        return [self.rng.choice(BAD_CELLS) if is_bad else text]

    def lines(self):
        rng = self.rng
        time_headings, time_cells = TIME_FORMS[self.time_form]
        status_heading = [self.status[0]] if self.status else []
        asset_heading = [rng.choice(["boiler", "Unit ID", "KKS group"])] if self.assets[0] else []
        site = rng.choice([[], ["North"]])
        heading = [*time_headings, *asset_heading]
        if self.is_long:
            heading += ["Tag", "Value", *status_heading]
        else:
            heading += [cell for tag in TAGS for cell in (tag, *status_heading)]
        body = []
        for row, time in enumerate(self.times):
            for asset in self.assets:
                start = [*time_cells(time), *([asset] if asset else [])]
                if self.is_long:
                    body += [[*start, tag, *self.value_cells(asset, tag, row)] for tag in TAGS]
                else:
                    body.append([*start, *(cell for tag in TAGS for cell in self.value_cells(asset, tag, row))])
        if rng.random() < 0.2:
            body.reverse()
        table = [["Plant"] * len(site) + heading, *(site + line for line in body)]
        blank = [""] * len(table[0])
        preamble = rng.choice([[], [["Daily report"], ["Exported", "2026-02-01 10:00"], []], [["Pen"], *[blank] * 400]])
        return [*preamble, *table, *rng.choice([[], [[], ["End of report"]]])]

    def save(self, folder):
        path = folder / "export.dat"
        if self.separator == "xlsx":
            with xlsxwriter.Workbook(path) as book:
                book.add_worksheet("cover").write(0, 0, "Unit 1")
                sheet = book.add_worksheet("data")
                for row, line in enumerate(self.lines()):
                    sheet.write_row(row, 0, line)
        else:
            text = io.StringIO()
            quoting = self.rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
            csv.writer(text, delimiter=self.separator, quoting=quoting).writerows(self.lines())
            path.write_bytes(text.getvalue().encode(self.rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
        return path


def comes_back(export, folder):
    """Tell whether the file was read. Fail if it was misread, or refused without a way on."""
    try:
        table = read(export.save(folder))
    except InputError as refusal:
        assert " --" in str(refusal), refusal
        return False
    assert table.times.tolist() == export.times.as_unit("ms").astype(int).tolist()
    assert len(table.tags) == len(export.truth), table.tags
    for (asset, tag), values in export.truth.items():
        np.testing.assert_array_equal(table.columns([f"{asset}.{tag}" if asset else tag])[:, 0], values)
    return True


@pytest.mark.parametrize("first_seed", range(0, 300, 100))
def test_a_table_in_any_mix_of_forms_comes_back(tmp_path, first_seed):
    read_count = 0
    for seed in range(first_seed, first_seed + 100):
        try:
            read_count += comes_back(Export(seed), tmp_path)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert read_count >= 95
