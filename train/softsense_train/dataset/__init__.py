"""A table becomes the rows and matrices that models learn from."""
