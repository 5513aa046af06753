"""Reading and writing tables through DuckDB.

`sources` opens files and frames, `cells` converts their cells, and `log` sorts the rows and pairs
them into the columns of transitions. `predictions` and `outputs` write tables.
"""
