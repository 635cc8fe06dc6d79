"""What a user runs: the tasks, the command line, the configs and the run folder."""
