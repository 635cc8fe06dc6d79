"""From the bytes of a file to arrays.

`DepthReader` (in `depth`) and `SkeletonReader` (in `skeleton`) are the entry points. Each takes a
`Source` (in `source`), which is a file in a folder or a zip, and picks the format by its suffix.

An `InputError` from a reader gives the cause but not the file's name, because a listing reports the
two separately. Wrap a call in `source.naming` to have both in the message.
"""
