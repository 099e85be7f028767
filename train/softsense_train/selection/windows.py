"""The windows of a tag: narrow at its dead time and widening away from it, or one row after another."""

REACHES = (1, 2, 4, 8, 16, 32, 64)  # rows after the dead time that a tag's windows may span
GROWTH = 2  # a window is about this many times narrower than its distance from the dead time


def widening(lag: int, reach: int, earliest: int = 0) -> list[tuple[int, int]]:
    """(delay, width) in rows: `reach` rows from the dead time on, and as many before it as there are."""
    after = [(lag + start, width) for start, width in _widening(0, reach)]
    return after + [(lag - start - width + 1, width) for start, width in _widening(1, min(reach, lag - earliest + 1))]


def consecutive(lag: int, steps: int, earliest: int = 0) -> list[tuple[int, int]]:
    """Single rows, newest first, starting a little short of the dead time in case it was found too long."""
    return [(max(lag - steps // 4, earliest) + step, 1) for step in range(steps)]


def _widening(start: int, stop: int) -> list[tuple[int, int]]:
    spans = []
    while start < stop:
        width = min(1 << max((start // GROWTH).bit_length() - 1, 0), stop - start)
        spans.append((start, width))
        start += width
    return spans
