"""Alembic's entry point. The caller supplies a connection that is already in a transaction."""

from alembic import context

context.configure(**context.config.attributes, transactional_ddl=True)
context.run_migrations()
