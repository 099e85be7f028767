"""Numerical methods on plain arrays. They know nothing of recipes, datasets or model families."""
