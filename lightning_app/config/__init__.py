"""From config files, flags and checkpoints to the typed settings of a run.

`sources` reads each of them, `merge` decides which one wins, and `resolution` returns the
`RunConfig`. No code after that sees a flag or a config's file name.
"""
