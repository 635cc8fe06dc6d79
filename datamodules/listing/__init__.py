"""Listing: from the files under a root to `rows`, one for each recording. Nothing is converted.

Benchmarks are listed `by_name`. Custom data is listed `by_folder`, or by a table of `labels`, whose
`columns` and `span_columns` may have many names. Its `spans` are placed while their files are open.
"""
