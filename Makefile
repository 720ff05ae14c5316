# Every target does its own set-up. PYTHON=... picks the interpreter and VENV=... the environment.
# TEST=..., BENCH=... and SOAK=... are passed on, as in: make bench BENCH="-k keyed"

PYTHON ?= python3
# cpython-311, cpython-314t: keeps each interpreter's environment and results apart.
ABI := $(shell $(PYTHON) -c "import sys; print(sys.implementation.cache_tag + sys.abiflags)")
ifeq ($(ABI),)
$(error cannot run "$(PYTHON)"; set PYTHON to CPython 3.11 or later)
endif
VENV ?= .venv-$(ABI)

PY := $(VENV)/bin/python
INSTALL := $(PY) -m pip install --quiet --disable-pip-version-check
# One empty file for each finished step of the set-up.
DONE := $(VENV)/.done
CORE := pool_core.pyx $(shell find src/core src/hotpool/include -type f)
FREE_THREADED := $(filter %t,$(ABI))
GIL_ONLY := $(if $(FREE_THREADED),say-what-is-left-out,$(DONE)/group-gil-only)
HAS_MYSQL_LIBRARY := $(shell pkg-config --exists libmariadb 2>/dev/null && echo yes)
MYSQLCLIENT := $(if $(HAS_MYSQL_LIBRARY),$(DONE)/group-mysqlclient)
NEIGHBOURS := $(DONE)/group-neighbours $(MYSQLCLIENT)
TEST_TOOLS := $(DONE)/group-test $(GIL_ONLY)

.PHONY: build demo test test-sqlalchemy-2.0 lint docs soak model sanitize bench bench-page clean
.PHONY: say-what-is-left-out
.NOTPARALLEL:

build: $(DONE)/core

demo: build
	$(PY) examples/demo.py

test: build $(TEST_TOOLS) $(if $(FREE_THREADED),,$(NEIGHBOURS))
	$(PY) -m pytest $(TEST)

# SQLAlchemy's pool interface is partly private, so the adapter is tested on the older series too.
test-sqlalchemy-2.0: build $(TEST_TOOLS)
	$(INSTALL) --upgrade --no-deps --target build/sqlalchemy-2.0 "SQLAlchemy<2.1"
	PYTHONPATH="$(CURDIR)/build/sqlalchemy-2.0" $(PY) -m pytest tests/databases -k sqlalchemy

lint: build $(DONE)/group-lint
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	PATH="$(abspath $(VENV))/bin:$$PATH" cython-lint $(filter %.pyx %.pxi,$(CORE)) \
	    src/hotpool/capi.pxd $(wildcard examples/*/*.pyx tests/*/*.pyx bench/*.pyx)
	$(PY) tools/check_core.py
	$(VENV)/bin/lint-imports --no-cache
	$(PY) -m mypy
	$(PY) -m mypy.stubtest --mypy-config-file pyproject.toml hotpool.pool_core

docs: $(DONE)/group-docs
	PATH="$(abspath $(VENV))/bin:$$PATH" NO_MKDOCS_2_WARNING=1 $(PY) -m mkdocs build --strict

soak: build $(TEST_TOOLS)
	$(PY) tests/soak.py $(SOAK)

# Needs spin and a C compiler.
model:
	bash spec/check.sh

# Linux and GCC. Built outside src/, so that the ordinary extension stays as it is.
SANITIZED := build/sanitize-$(ABI)
# No red zones on the stack: greenlet copies whole stacks, which ASan would report.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all --param=asan-stack=0
# ASan must find libstdc++ at start-up to follow C++ exceptions, which greenlet throws.
RUNTIMES = $(foreach lib,libasan.so libstdc++.so.6,$(shell gcc -print-file-name=$(lib)))

# CPython never frees everything, hence no leak check; pytest's own capture would eat a report.
sanitize: build $(TEST_TOOLS)
	mkdir -p $(SANITIZED)
	CC=gcc CFLAGS="-O1 -g -DHOTPOOL_CHECKS -fno-omit-frame-pointer $(SANITIZERS)" LDFLAGS="$(SANITIZERS)" \
	    $(PY) setup.py --quiet build --build-base $(SANITIZED) --build-lib $(SANITIZED)/lib
	PYTHONPATH="$(CURDIR)/$(SANITIZED)/lib" PYTHONMALLOC=malloc LD_PRELOAD="$(RUNTIMES)" \
	    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	    $(PY) -m pytest --capture=sys -m "not no_sanitizer and not once" $(TEST)

# A selection of rows is saved apart, so that it never replaces a whole run on the page.
RESULTS := build/bench/$(if $(BENCH),partial/)$(ABI).json

bench: build $(DONE)/group-bench $(GIL_ONLY) $(if $(FREE_THREADED),,$(MYSQLCLIENT))
	@mkdir -p $(dir $(RESULTS))
	$(PY) -m pytest bench -q -rfEs --benchmark-quiet --benchmark-json $(RESULTS) $(BENCH)

bench-page: $(DONE)/group-bench-page
	$(PY) -m bench.page $(sort $(wildcard build/bench/*.json))

clean:
	rm -rf $(DONE) build dist .venv-* src/*.egg-info src/hotpool/*.so

say-what-is-left-out:
	@echo "Free-threaded build: what needs the gil-only or neighbours group (gevent, database"
	@echo "drivers, web servers, Dask) is skipped, since some have no wheel for it."

$(DONE)/venv:
	test -x $(PY) || $(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	@mkdir -p $(DONE) && touch $@

$(DONE)/group-%: pyproject.toml $(DONE)/venv
	$(INSTALL) --group $*
	@touch $@

$(DONE)/core: $(CORE) setup.py $(DONE)/group-build
	$(INSTALL) --no-build-isolation --editable .
	@touch $@
