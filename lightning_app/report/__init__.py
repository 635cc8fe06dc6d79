"""`report.html`: sections about a run, a sweep or some tables, and the page that holds them."""
