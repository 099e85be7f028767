"""Real programs for the product to talk to, and the wire between."""
