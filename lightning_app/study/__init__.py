"""Many runs as one study: repeats over seeds and folds, sweeps, and the tables of a paper.

Each kind of study only makes a list of `runs.Run`. `driver.run_all` trains any such list, and
`summary.summarise` averages the scores.
"""
