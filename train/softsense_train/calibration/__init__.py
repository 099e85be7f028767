"""Learning what a sensor needs to look after itself: the limits of its input checks, and how its error behaves."""
