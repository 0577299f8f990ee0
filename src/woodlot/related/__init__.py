"""Related tables: reading them, linking them to the main table, and the routes between them."""
