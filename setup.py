from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

core = Extension(
    "hotpool.pool_core",
    ["pool_core.pyx"],
    include_dirs=["src/core/base", "src/hotpool/include"],
    depends=[*sorted(glob("src/core/**/*.*", recursive=True)), "src/hotpool/include/hotpool.h"],
)

setup(ext_modules=cythonize([core], build_dir="build/cython"))
