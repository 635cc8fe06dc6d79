"""The cache: recordings converted once, into HDF5 files that never change.

A cache is a folder, named by the format version and the settings that decide the content. Its
`shards` hold the recordings. An `index` for each data set and root says which ones that root gave,
and where they are. `building` carries out a `plan`, and converts only what no shard holds yet.
"""

FORMAT = 1
