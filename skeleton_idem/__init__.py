"""The idempotent diffusion learner for skeletons. Equation numbers are the IGM supplement's."""
