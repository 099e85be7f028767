"""What the data says before any model is fitted: ranges, dead times, and which tags matter."""
