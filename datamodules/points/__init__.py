"""Point cloud video: from depth recordings to batches of clips."""
