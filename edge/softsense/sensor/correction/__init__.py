"""Lab results and analyser readings correct the raw estimate here."""
