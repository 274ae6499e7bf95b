"""One file for each kind of term, with the survey that learns it."""
