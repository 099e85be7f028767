"""The clock of the scans, and each sensor's own."""
