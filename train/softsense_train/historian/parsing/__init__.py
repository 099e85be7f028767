"""Cells become headings, stamps, numbers and series here."""
