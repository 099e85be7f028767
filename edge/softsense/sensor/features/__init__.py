"""Rows become features here: the means of each input over windows of its past."""
