"""The mathematics of point cloud video: Motion PointNet, its PDE solver and their losses."""
