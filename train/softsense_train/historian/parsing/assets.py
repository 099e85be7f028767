"""Which columns name an asset, such as a boiler, so that rows of two assets never become one series."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from softsense.arrays import Floats
from softsense_train.historian.parsing import headings
from softsense_train.historian.parsing.columns import Columns

MAX_ASSETS = 1_000
MIN_KEY_GAIN = 1.2  # An asset's column multiplies the distinct rows by this at least. Two assets would double them.
MIN_UNIQUE_SHARE = 0.98  # of the rows, once a column of numbers is in the key; a tag's values leave more collisions
MIN_CHANGE_SHARE = 0.3  # of the rows; a column that changes this often is no operating mode
MIN_ZIGZAG = 3.0  # Values change this many times more from one asset's row to the next one's than along one asset.
JUDGED_ROWS = 5_000


def find_assets(columns: Columns, stamps: Floats, keys: Sequence[int], candidates: Sequence[int]) -> list[int]:
    """Give the `candidates` that belong in the tags' names, beside the `keys` that are there already."""
    headed = columns.headed(headings.ASSET, candidates)
    words = [column for column in candidates if columns.has_text(column)]
    rows = pl.DataFrame([pl.Series("time", stamps), *(columns.cells(key).alias(str(key)) for key in keys)])
    is_sample = pl.Series(np.isfinite(stamps))
    sample_count = int(is_sample.sum())
    distinct = rows.filter(is_sample).n_unique() if candidates else sample_count
    assets = []
    for column in dict.fromkeys([*headed, *words, *candidates]):
        rows_collide = MIN_KEY_GAIN * distinct < sample_count
        if not (rows_collide or column in headed or column in words) or not _has_few_labels(columns, column):
            continue
        cells = columns.cells(column).alias(str(column))
        distinct_with = rows.with_columns(cells).filter(is_sample).n_unique() if rows_collide else distinct
        is_plausible = column in headed or columns.is_words(column) or distinct_with >= MIN_UNIQUE_SHARE * sample_count
        tells_rows_apart = distinct_with > MIN_KEY_GAIN * distinct and is_plausible
        if tells_rows_apart or _is_asset_with_own_stamps(columns, column, rows, is_headed=column in headed):
            assets.append(column)
            rows = rows.with_columns(cells)
            distinct = distinct_with
    return assets


def depends_on(cells: pl.Series, keys: pl.DataFrame) -> bool:
    """Tell whether the keys settle a column, as a tag settles its description."""
    return keys.with_columns(cells.alias("other")).n_unique() == keys.n_unique() if keys.width else False


def zigzags(values: Floats, groups: Floats) -> bool:
    """Tell whether (rows, tags) values, in the order of time, follow one course for each of the (rows,) groups."""
    by_group = groups.argsort(kind="stable")
    across = np.abs(np.diff(values, axis=0))[np.diff(groups) != 0]
    along = np.abs(np.diff(values[by_group], axis=0))[np.diff(groups[by_group]) == 0]
    if not len(across) or not len(along):
        return False
    across_steps = np.median(np.nan_to_num(across), axis=0)
    along_steps = np.nan_to_num(along).mean(axis=0)
    return bool(((across_steps > MIN_ZIGZAG * along_steps) & (along_steps > 0)).any())


def _has_few_labels(columns: Columns, column: int) -> bool:
    labels = columns.labels(column)
    is_whole = labels.dtype == pl.String or bool((labels % 1 == 0).all())
    return is_whole and 1 < len(labels) <= min(MAX_ASSETS, columns.row_count / 2)


def _is_asset_with_own_stamps(columns: Columns, column: int, rows: pl.DataFrame, *, is_headed: bool) -> bool:
    """Assets that are logged at different moments never collide. A heading, or the values, must then show them."""
    cells = columns.cells(column)
    keys = rows.drop("time")
    is_words = columns.is_words(column)
    if not (is_words or is_headed) or depends_on(cells, keys):
        return False
    if is_words and is_headed and not columns.headed(headings.UNIT, [column]):
        return True
    order = rows.with_row_index().sort([*keys.columns, "time"])["index"].to_numpy()[:JUDGED_ROWS]
    groups = cells.gather(order).rank("dense").cast(pl.Float64).to_numpy()
    if np.mean(np.diff(groups) != 0) < MIN_CHANGE_SHARE:
        return False
    numeric = [other for other in range(columns.width) if other != column and not columns.has_text(other)]
    values = np.column_stack([columns.numbers(other)[order] for other in numeric] or [groups * 0])
    return is_headed or zigzags(values, groups)
