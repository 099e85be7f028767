"""How long to wait before trying a silent peer again: for ever, and never long."""

RESTS = (0.0, 0.25, 0.5, 1.0, 2.0)


def backoff(failures: int) -> float:
    """Seconds, given how many tries before this one failed too."""
    return RESTS[min(failures, len(RESTS) - 1)]
