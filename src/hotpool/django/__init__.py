"""Django's database back ends, pooled: `hotpool.django.postgresql` and `hotpool.django.mysql`."""

from hotpool._extras import needs_extra

with needs_extra("django"):
    import django  # noqa: F401
