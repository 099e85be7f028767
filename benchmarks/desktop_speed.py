"""How fast the small commands answer. `as_used.py` measures `predict` and `train`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from timing import SOFTSENSE, fastest, process

from softsense.text.table import format_table
from softsense_train import Recipe, simulate, train

COMMANDS = ("--help", "show y.model")


def main():
    made = simulate("boiler", 20_000)
    with TemporaryDirectory() as name:
        folder = Path(name)
        train(made.table, Recipe(target=made.target)).bundle.save(folder / "y.model")
        seconds = fastest(*(process(folder, SOFTSENSE, *command.split()) for command in COMMANDS), rounds=9)
    print(format_table(["Command", "Seconds"], list(zip(COMMANDS, seconds, strict=True))))


if __name__ == "__main__":
    main()
