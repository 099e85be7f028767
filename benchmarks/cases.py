"""The real cases: a folder with `cases.json` and a CSV file for each. docs/accuracy.md says where they come from."""

import json
import os
import sys
from pathlib import Path

from softsense_train import read


def cases():
    """Yield (name, table, target, training rows) from the folder named on the command line, or SOFTSENSE_DATA/cases."""
    if len(sys.argv) < 2 and "SOFTSENSE_DATA" not in os.environ:
        sys.exit("Name the folder of cases; see docs/accuracy.md.")
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(os.environ["SOFTSENSE_DATA"], "cases")
    for name, case in json.loads((folder / "cases.json").read_text(encoding="utf-8")).items():
        if name in (sys.argv[2:] or [name]):
            yield name, read(folder / f"{name}.csv"), case["target"], case["train_rows"]
