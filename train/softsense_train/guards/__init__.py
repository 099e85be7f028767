"""The traps of real plant data, each of which would flatter a score or teach a model something false."""
