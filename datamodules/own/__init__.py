"""A user's own recordings, labelled by their folders or by a `labels.csv`."""
