"""Choosing the inputs, their dead times and their windows."""
