"""How long to wait before trying a silent peer again. We never give up, and never wait long."""

BACKOFFS = (0.0, 0.25, 0.5, 1.0, 2.0)  # seconds; the first retry is immediate, and the last wait repeats for ever
MAX_BACKOFF = BACKOFFS[-1]


def backoff(failures: int) -> float:
    """Return the seconds to wait after a failure, given how many tries just before it also failed."""
    return BACKOFFS[min(failures, len(BACKOFFS) - 1)]
