"""Finding the table among a file's rows: its header, footer and subtotals."""
