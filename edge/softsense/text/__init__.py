"""Tables for people to read, in a terminal or on a printed page, and numbers that come as text."""
