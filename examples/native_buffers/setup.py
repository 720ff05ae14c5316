"""Build the module here with: python setup.py build_ext --inplace"""

from Cython.Build import cythonize
from setuptools import Extension, setup

import hotpool

module = Extension("checksums", ["checksums.pyx"], include_dirs=[hotpool.get_include()])
setup(ext_modules=cythonize([module]))
