from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

import hotpool

sources = [*Path().glob("*.pyx"), Path("from_c.c")]
modules = [Extension(it.stem, [it.name], include_dirs=[hotpool.get_include()]) for it in sources]
setup(ext_modules=cythonize(modules))
