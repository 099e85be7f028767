"""Testing estimates against runs of a reference method."""
