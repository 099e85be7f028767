"""A sheet's cells become headings, stamps, numbers and at last series here.

`header` finds the layout, `columns` reads the cells, `roles` says what each column is for, and `shapes` makes series.
"""
