"""Numbers, dates and levels as people spell them."""
