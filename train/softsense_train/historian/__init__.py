"""Exports, as plants save them, are read into one tidy table here.

    file -> formats: sheets of cells -> parsing: series -> ordering -> overlaps -> merging -> Table

`reader.read` runs these steps. Every sheet, column and row is either used, or named in the table's notes.
"""
