"""Point cloud video: from depth maps or clouds to the cache, and to clips."""
