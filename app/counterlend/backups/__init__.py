"""Back up and restore the embedded stores, and move from SQLite to PostgreSQL."""
