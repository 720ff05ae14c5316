"""pip installs a working, compiled, typed package from an sdist, a wheel and a git URL."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

pytestmark = [
    pytest.mark.once,
    pytest.mark.no_sanitizer,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout"),
]

CHECK = """
import sys
from importlib.machinery import ExtensionFileLoader
from pathlib import Path

import hotpool
from hotpool import pool_core

package = Path(hotpool.__file__).parent
assert package.resolve().is_relative_to(Path(sys.prefix).resolve()), package
assert (package / "py.typed").is_file()
assert (package / "pool_core.pyi").is_file()
assert isinstance(pool_core.__loader__, ExtensionFileLoader)

with hotpool.Pool(list) as pool:
    assert not hasattr(pool.borrow, "__code__") or pool.borrow.__code__.co_filename[-3:] != ".py"
    with pool.lease() as first:
        pass
    assert pool.borrow() is first
"""


def run(*command, cwd):
    # No path back to the checkout, and no GIT_DIR from a hook; -O0 only saves time.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "GIT_"))}
    result = subprocess.run(
        command, cwd=cwd, env=env | {"CFLAGS": "-O0"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, uncommitted changes included, as a repository of its own."""
    copy = tmp_path_factory.mktemp("repository")
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in names.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", *identity, "commit", "--no-gpg-sign", "-m", "Snapshot", cwd=copy)
    return copy


@pytest.fixture(scope="module")
def dist(repository):
    run(sys.executable, "-m", "build", "--sdist", "--wheel", cwd=repository)
    return repository / "dist"


def install_and_check(requirement, folder):
    venv.create(folder / "venv")
    python = folder / "venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    run(sys.executable, "-m", "pip", "--python", python, "install", requirement, cwd=folder)
    run(python, "-c", CHECK, cwd=folder)
    return python


@pytest.mark.parametrize("pattern", ["*.tar.gz", "*.whl"], ids=["sdist", "wheel"])
def test_installs_from_a_distribution(dist, pattern, tmp_path):
    (distribution,) = dist.glob(pattern)
    install_and_check(distribution, tmp_path)


def test_installs_from_a_git_url(repository, tmp_path):
    install_and_check(f"git+{repository.as_uri()}", tmp_path)


def test_users_modules_build_against_the_wheel(dist, tmp_path):
    (wheel,) = dist.glob("*.whl")
    python = install_and_check(wheel, tmp_path)
    tools = ["Cython", "setuptools"]
    run(sys.executable, "-m", "pip", "--python", python, "install", *tools, cwd=tmp_path)
    modules = shutil.copytree(ROOT / "tests/compiled", tmp_path / "modules")
    example = shutil.copytree(ROOT / "examples/native_buffers", tmp_path / "example")
    sample = re.search("```cython\n(.*?)```", (ROOT / "docs/compiled.md").read_text(), re.DOTALL)
    (modules / "from_manual.pyx").write_text(sample[1])
    for folder in (modules, example):
        run(python, "setup.py", "build_ext", "--build-lib", modules, cwd=folder)
    run(python, "check.py", cwd=modules)
