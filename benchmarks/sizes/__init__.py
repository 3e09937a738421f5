"""Everything at a usual size and at ten times that. Each module here that has a list `CASES` is run."""
