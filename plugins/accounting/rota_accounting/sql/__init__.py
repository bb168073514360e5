"""What the SQLite and PostgreSQL stores share: the tables, and the statements on them."""
