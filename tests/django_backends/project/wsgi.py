"""A project that runs a query at import, before its server forks."""

from django.core.wsgi import get_wsgi_application
from django.db import connection

application = get_wsgi_application()
connection.cursor().execute("SELECT 1")
