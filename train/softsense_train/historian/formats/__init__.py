"""Each file format is opened as sheets of cells here."""
