"""The gateway's own page, and the JSON that feeds it. Start at `sink`. The browser's half is in `static/`."""
