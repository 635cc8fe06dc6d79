"""From the bytes of a file to arrays. An `InputError` gives the cause, and not the name."""
