"""A sheet's cells become series of samples here, in four steps.

1. `header` finds the table by its `body`, and reads its headings. `columns` then gives the cells of its data.
2. `time_columns` finds the stamps. Tables that stand side by side each have their own.
3. `roles` says what every other column is for: values, tag names, assets, statuses or modes, or why it is unused.
4. `samples` reads the values by those roles, and notes what it leaves out.
"""
