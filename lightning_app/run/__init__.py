"""One run, from its `RunConfig` to its run folder. Start reading at `fit`."""
