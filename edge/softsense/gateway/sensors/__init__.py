"""What a running gateway adds to a sensor: a clock, lab results, saved state and a shadow."""
