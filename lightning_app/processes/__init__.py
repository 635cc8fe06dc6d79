"""The processes of one run: how they agree, share a batch and stop."""
