"""Skeletons: from tracked bodies to the cache, and to clips."""
