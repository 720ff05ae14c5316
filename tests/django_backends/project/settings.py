"""The test that runs this project chooses its database through the environment."""

import json
import os
import sys

if os.environ["DRIVER"] == "psycopg2":
    sys.modules["psycopg"] = None  # which Django would prefer
elif os.environ["DRIVER"] == "pymysql":
    import pymysql

    pymysql.install_as_MySQLdb()

database = os.environ["DATABASE"]
DATABASES = {
    "default": json.loads(database),
    "replica": json.loads(database) | {"TEST": {"MIRROR": "default"}},
    "other": json.loads(database) | {"TEST": {"NAME": "test_second"}, "TIME_ZONE": "Asia/Tokyo"},
}
INSTALLED_APPS = ["shop"]
if "postgresql" in DATABASES["default"]["ENGINE"]:
    INSTALLED_APPS.append("django.contrib.postgres")
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "shop.urls"
ALLOWED_HOSTS = ["127.0.0.1"]
SECRET_KEY = "for tests"
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
}
