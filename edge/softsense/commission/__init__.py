"""From an I/O list to a signed-off gateway: drafting its config, and checking it on site."""
