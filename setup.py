from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

core = Extension(
    "hotpool.pool_core",
    ["pool_core.pyx"],
    include_dirs=["src/core/base"],
    depends=sorted(glob("src/core/**/*.*", recursive=True)),
)

setup(ext_modules=cythonize([core], build_dir="build/cython"))
