"""The checks that `softsense commission` runs."""
