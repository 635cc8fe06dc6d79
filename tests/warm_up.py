"""Compiles the Numba kernels once. Otherwise each process of the tests would, at the same time."""

import torch
from rooms import Room, person

from datamodules.demo import perform
from lightning_app import Model
from motion_pde import EncoderSettings, MotionPointNet

if __name__ == "__main__":
    for dtype in (torch.float32, torch.float64):
        encoder = MotionPointNet(EncoderSettings(widths=[[8], [8, 16], [16, 32]])).to(dtype)
        clips = torch.rand(2, 3, 128, 3, dtype=dtype)
        encoder(clips).features.sum().backward()
        encoder.eval()(clips)
    model, room = Model.load("msr"), Room(width=160)
    model.embed(perform(1, 1, 1)[:2])
    model.embed(
        [depth for depth, _ in room.film([room.trace([person(arm=10 * n)]) for n in range(9)])]
    )
