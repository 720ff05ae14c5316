from django.db import connection

IS_POSTGRES = connection.vendor == "postgresql"
SESSION = "SELECT pg_backend_pid()" if IS_POSTGRES else "SELECT CONNECTION_ID()"
SET_TENANT = "SET app.tenant = 'acme'" if IS_POSTGRES else "SET @tenant = 'acme'"
TENANT = (
    "SELECT NULLIF(current_setting('app.tenant', true), '')" if IS_POSTGRES else "SELECT @tenant"
)


def ask(sql, db=connection):
    """Run a statement, and return its first value if it has one."""
    with db.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None
