"""A sensor's past, thinned to what a screen can show. Start at `history`."""
