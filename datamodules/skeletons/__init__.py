"""Skeletons: from tracked bodies to batches of clips."""
