"""The inputs that the user names: their bins, their counts in each window, and how they differ from the reference."""
