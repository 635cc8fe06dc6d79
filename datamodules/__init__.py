"""From raw recordings to batches: file formats, the HDF5 cache, sampling and the DataModule."""
