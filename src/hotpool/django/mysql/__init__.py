"""The ENGINE for MySQL and MariaDB."""
