"""From frames and files to numbers.

A file becomes records (`_records`, `_sheets`), then a frame of named columns (`_layout`,
`_reading`). From there on, files and the user's frames share one path that needs only NumPy:
`_spelling` settles how the table writes numbers and dates, `_kinds` and `_describing` fix a
`Column` for each column, and `_encoding` reads every later table by those.
"""
