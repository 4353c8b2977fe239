"""Each chart is a function that returns a matplotlib figure. canvas.py holds what they share."""
