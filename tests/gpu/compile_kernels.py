"""Compile each launch that some encoders make, with no GPU. The interpreter must be off.

Only the driver is pretended, so Triton specialises the arguments just as it would for a launch.
"""

from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from motion_pde import encoder
from motion_pde.encoder import EncoderSettings, MotionPointNet
from motion_pde.ops import gpu, gpu_kernels

SHAPES = [
    (EncoderSettings(), 2048),
    (EncoderSettings((256, 32), (0.1, 0.2), (32, 48), ((8, 8), (8,))), 2048),  # NTU's searches
    (EncoderSettings((1,), (1,), (1,), ((1,),)), 1),  # Triton makes a constant of each 1
]


def pretend(architecture):
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: architecture,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        )
    )


def compile_launch(name, grid, *arguments, **keywords):
    for architecture in (80, 90):
        pretend(architecture)
        code = getattr(gpu_kernels, name).warmup(*arguments, grid=grid, **keywords).asm
        assert code["cubin"] and f".target sm_{architecture}" in code["ptx"]
        if name in ("farthest_points", "ball_query"):
            assert "fma." not in code["ptx"], "it would round differently from its twin"
        print(f"{name} sm_{architecture}")


if __name__ == "__main__":
    gpu.launch, encoder.operations_for = compile_launch, lambda *_: gpu
    with torch.device("meta"):
        for settings, points in SHAPES:
            MotionPointNet(settings)(torch.empty(16, 24, points, 3)).features.sum().backward()
