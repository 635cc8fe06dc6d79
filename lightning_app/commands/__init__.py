"""One module a command, each with `run(options, flags)`, which returns the exit status."""
