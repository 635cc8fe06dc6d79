"""Listing: from the files under a root to one row for each recording. Nothing is converted here.

Benchmarks are listed `by_name`, or as `skeleton_sets`. Custom data is listed `by_folder`, with or
without a table of `labels`. For detection, `untrimmed` then groups the rows of each file.
"""
