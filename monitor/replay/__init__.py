"""Files through the same engine."""
