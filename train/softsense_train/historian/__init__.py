"""Files as plants save them, to one tidy table."""
