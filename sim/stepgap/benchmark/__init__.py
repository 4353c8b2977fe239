"""Matrices of runs, and measuring the real engines.

matrix.py, plan.py     from a matrix file to cells, each with all of its inputs
cells.py               measuring one cell, and the Parquet file that holds it
workers.py             where cells run: here, in processes, or on a Dask cluster
store.py, pairs.py     the result folder; its summary and its paired differences
run.py                 all of that in order
study.py, stored.py    results as charts and reports see them, from memory or from a folder
earlier.py             what the folders of earlier versions lack
contents.py            all that a report shows: its losses, conclusions, views and advice
calibrating.py         the real engines' overheads
validating.py          each model against its real engine, on the graphs of workloads.py
"""
