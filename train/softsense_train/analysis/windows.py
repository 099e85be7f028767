"""The windows of a tag: narrow at its dead time, widening away from it."""

from softsense.sensor.spec import Feature

REACHES = (1, 2, 4, 8, 16, 32, 64)  # rows after the dead time that a tag's windows may span
GROWTH = 2  # a window is about this many times narrower than its distance from the dead time


def windows(tag: str, lag: int, reach: int, period: int) -> list[Feature]:
    """Cover `reach` rows from the dead time on, and as many before it as there are. The dead time's own is first."""
    after = [(lag + start, width) for start, width in _widening(0, reach)]
    before = [(lag - start - width + 1, width) for start, width in _widening(1, min(reach, lag + 1))]
    return [Feature(tag, delay * period, width * period) for delay, width in after + before]


def _widening(start: int, stop: int) -> list[tuple[int, int]]:
    spans = []
    while start < stop:
        width = min(1 << max((start // GROWTH).bit_length() - 1, 0), stop - start)
        spans.append((start, width))
        start += width
    return spans
