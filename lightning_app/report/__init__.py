"""Everything that is drawn: `report.html` and its figures, and the pictures of other commands."""
