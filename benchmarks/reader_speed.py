"""Reading a year of minutes by 200 tags, beside plain `polars.read_csv`.

python benchmarks/reader_speed.py
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from timing import fastest

from softsense.text.table import format_table
from softsense_train import read

YEAR = 525_600
TAGS = 200


def write_export(path: Path, rows: int, faulty_tags: int) -> None:
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({f"tag {i}": rng.normal(10 ** (i % 4), 3, rows).round(3) for i in range(TAGS)})
    faults = pl.Series(rng.random(rows) < 0.001)
    frame = frame.with_columns(
        pl.when(faults).then(pl.lit("I/O Timeout")).otherwise(pl.col(name).cast(pl.String)).alias(name)
        for name in frame.columns[:faulty_tags]
    )
    times = pl.Series("time", (29_000_000 + np.arange(rows)) * 60_000).cast(pl.Datetime("ms"))
    frame.insert_column(0, times).write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


def main() -> None:
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for rows, faulty_tags in ((YEAR // 10, 0), (YEAR, 0), (YEAR, 20)):
            write_export(path := Path(folder, "export.csv"), rows, faulty_tags)
            ours, plain = fastest(
                partial(read, path), partial(pl.read_csv, path, ignore_errors=bool(faulty_tags)), rounds=3
            )
            lines.append([rows, faulty_tags, round(ours, 2), round(plain, 2), round(ours / plain, 2)])
    print(format_table(["Rows", "Tags with error strings", "softsense s", "polars s", "Ratio"], lines))


if __name__ == "__main__":
    main()
