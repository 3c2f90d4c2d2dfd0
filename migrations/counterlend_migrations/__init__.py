"""Alembic migrations. `counterlend.database.migrate` runs them."""
