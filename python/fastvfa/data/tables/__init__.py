"""Reading and writing tables through DuckDB.

`sources` opens files and frames, `parsing` and `cells` convert their cells, and `loading` joins
them into one table. `ordering` sorts its rows, `observed` encodes their observations, and `log`
pairs them into the columns of transitions. `predictions` and `outputs` write tables.
"""
