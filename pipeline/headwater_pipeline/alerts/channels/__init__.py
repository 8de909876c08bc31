"""One module for each type of destination. Its `CHANNEL` is the class that speaks to it."""
