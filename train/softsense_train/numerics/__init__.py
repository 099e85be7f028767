"""Numerical methods that know nothing of plants, tags or recipes."""
