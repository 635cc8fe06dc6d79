"""The mathematics of point cloud video: Motion PointNet, its PDE solver and their losses."""

from motion_pde.encoder import EncoderSettings, MotionPointNet
from motion_pde.ops.norm import BatchNorm
from motion_pde.tokens import Tokens

__all__ = ["BatchNorm", "EncoderSettings", "MotionPointNet", "Tokens"]
