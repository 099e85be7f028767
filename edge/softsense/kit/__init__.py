"""Building, on a desktop, the folder that installs softsense on a gateway with no network."""
