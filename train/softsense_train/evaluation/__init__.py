"""How a model did on the test rows, beside the baselines, and what the engineer should know of it."""
