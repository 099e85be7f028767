"""Finding the rows and tags of real plant data that must not be learned from."""
