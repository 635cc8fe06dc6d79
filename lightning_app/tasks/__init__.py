"""The LightningModules. A `Task` holds a network, an objective and a scorer.

`points` and `skeletons` have the public tasks, and each of them only chooses the last two.
"""
