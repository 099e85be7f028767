"""What the estimate would do if some inputs changed. `answer` works it out, and `doubts` says when to distrust it."""
