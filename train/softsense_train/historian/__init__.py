"""Exports, as plants save them, are read into one tidy table here.

    file -> formats: sheets of cells -> parsing: series -> ordering -> merging -> Table

`reader.read` runs these steps. The modules here import `parsing`, which imports `formats`, and never the reverse.
"""
