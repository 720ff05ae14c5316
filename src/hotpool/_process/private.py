"""Directories that only this user's processes can use."""

import os
import stat
from pathlib import Path


def check_private(directory: Path) -> None:
    """Anyone can make a directory in /tmp first, to read files or plant false ones."""
    found = directory.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(
            f"{directory} must be a directory (not a link) of user {os.geteuid()} with mode "
            f"drwx------; it is {stat.filemode(found.st_mode)} and belongs to user {found.st_uid}"
        )
