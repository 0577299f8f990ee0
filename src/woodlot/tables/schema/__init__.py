"""Type inference on a training table, and conforming later tables to it."""
