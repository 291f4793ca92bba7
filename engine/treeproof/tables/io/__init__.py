"""Reading a table from a CSV, Excel or Parquet file."""
