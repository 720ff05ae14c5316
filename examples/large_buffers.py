"""Checksums of files, read through a few large buffers that are reused.

The pool's size is the memory budget: however many threads there are, at most two buffers exist.

Run: python examples/large_buffers.py [FILE...]
"""

import hashlib
import sys
import tempfile
from pathlib import Path

from hotpool import Pool, WorkerPool

MIB = 2**20
BUFFER_SIZE = 16 * MIB
ZEROS = bytes(MIB)


def wipe(buffer: bytearray) -> None:
    """Or the next borrower could read this one's file."""
    for start in range(0, BUFFER_SIZE, MIB):
        buffer[start : start + MIB] = ZEROS


buffers = Pool(
    lambda: bytearray(BUFFER_SIZE), passivate=wipe, max_size=2, timeout=None, idle_timeout=30
)


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with buffers.lease() as buffer, memoryview(buffer) as view, path.open("rb") as file:
        while length := file.readinto(view):
            digest.update(view[:length])
    return digest.hexdigest()


def sample_files(folder: Path) -> list[Path]:
    paths = [folder / f"sample-{number}" for number in range(8)]
    for number, path in enumerate(paths):
        path.write_bytes(bytes([number]) * MIB)
    return paths


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, buffers, WorkerPool(8) as workers:
        paths = [Path(name) for name in sys.argv[1:]] or sample_files(Path(folder))
        for path, digest in zip(paths, workers.map(checksum, paths), strict=True):
            print(digest, path.name)
    stats = buffers.stats()
    print(f"{stats.borrowed} files through {stats.created} buffers of {BUFFER_SIZE // MIB} MiB")


if __name__ == "__main__":
    main()
