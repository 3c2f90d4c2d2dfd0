"""PostgreSQL or SQLite: connections, tables, migrations and the batched insert."""
