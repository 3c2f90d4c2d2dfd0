"""PgBouncer in transaction mode, in front of a throwaway cluster."""

import contextlib
import subprocess

import psycopg

from tests.support.processes import free_port, wait_until
from tests.support.programs import need_program


@contextlib.contextmanager
def pgbouncer(postgres):
    """Yield the URL of a new database behind it. So few sessions force clients to share them."""
    program, port = need_program("pgbouncer", "pgbouncer"), free_port()
    url = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
    users, config = (postgres.folder / f"pgbouncer-{port}.{kind}" for kind in ("txt", "ini"))
    users.write_text('"lender" ""\n')
    config.write_text(f"""
[databases]
* = host=127.0.0.1 port={postgres.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = {users}
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
""")

    def answers():
        assert process.poll() is None, "PgBouncer did not start"
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(url):
            return True

    with subprocess.Popen([program, "--quiet", config], user=postgres.user) as process:
        try:
            wait_until(answers)
            yield url
        finally:
            process.kill()
