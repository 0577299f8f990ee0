"""Programs in SQL, for DuckDB and PostgreSQL."""
