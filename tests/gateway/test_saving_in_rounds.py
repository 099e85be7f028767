"""The histories of many sensors are saved over several scans, and none is left out."""

import shutil
import sqlite3
from contextlib import closing, suppress

import pytest

from made_up import linear
from peers.programs import free_port, wait_for
from site_under_test import holding

SOON_AND_TWO_AT_A_TIME = """
from softsense.gateway import scan_loop
scan_loop.SAVE_EVERY = 100
scan_loop.MAX_SAVES_A_SCAN = 2
from softsense.cli import main
main()
"""


@pytest.mark.slow
def test_every_sensor_is_saved_though_one_round_takes_longer_than_the_time_between_two(site):
    bundles = {f"y{i}": linear({("a", 0, 1): 1}, 200) for i in range(5)}
    site.configure(bundles, {"a": holding(0)}, free_port(), free_port()).start(launch=("-c", SOON_AND_TWO_AT_A_TIME))

    def saved_sensors():
        """The gateway locks its file, so this reads a copy."""
        with suppress(sqlite3.Error, FileNotFoundError):
            copy = shutil.copy(site.folder / "state/state.db", site.folder / "copy.db")
            with closing(sqlite3.connect(copy)) as database:
                return {name for (name,) in database.execute("SELECT sensor FROM histories")}

    wait_for(lambda: saved_sensors() == set(bundles))
