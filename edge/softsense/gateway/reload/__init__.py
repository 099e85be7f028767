"""A config is made ready to run here, and swapped in while the gateway runs."""
