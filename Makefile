# Short commands over CMake. `make help` lists them.

NVCC := $(firstword $(CUDACXX) $(shell command -v nvcc) \
          $(wildcard $(addsuffix /bin/nvcc,$(CUDA_HOME) $(CUDA_PATH) /usr/local/cuda)))

ifdef PRESET
BUILD ?= $(if $(filter release,$(PRESET)),build,build-$(PRESET))
else
BUILD ?= build
# A folder that has had a toolkit stays a GPU build when nvcc is out of sight, as it is under sudo.
HAD_TOOLKIT := $(shell grep -s '^CMAKE_CUDA_COMPILER:.*=.' "$(BUILD)/CMakeCache.txt")
PRESET := $(if $(NVCC)$(ARCHS)$(HAD_TOOLKIT),release,cpu)
NO_TOOLKIT := $(filter cpu,$(PRESET))
endif

# The build folder keeps this setting, so that `make test` and `make lint` share one compilation.
ifneq ($(filter lint,$(MAKECMDGOALS)),)
WERROR = ON
endif

# A new folder's demo builds only for this machine's GPU. Any other goal then returns to the default list.
FOR_DEMO := $(shell grep -s '^VOXCONV_FOR_DEMO:' "$(BUILD)/CMakeCache.txt")
ifeq ($(MAKECMDGOALS) $(PRESET)$(ARCHS),demo release)
DEMO_OPTIONS := $(shell [ -e "$(BUILD)/CMakeCache.txt" ] || echo -DVOXCONV_CUDA_ARCHS=native -DVOXCONV_FOR_DEMO:INTERNAL=ON)
else ifneq ($(FOR_DEMO),)
DEMO_OPTIONS := -UVOXCONV_CUDA_ARCHS -UVOXCONV_FOR_DEMO
endif

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
OPTIONS = $(DEMO_OPTIONS) $(if $(ARCHS),"-DVOXCONV_CUDA_ARCHS=$(ARCHS)") $(if $(WERROR),-DVOXCONV_WERROR=$(WERROR)) \
          $(if $(WITH_PYTHON),$(PYTHON_OPTIONS),-DVOXCONV_BUILD_PYTHON=OFF) \
          $(CMAKE_ARGS)
COMPILE = MAKEFLAGS=--no-print-directory cmake --build "$(BUILD)" --parallel $(JOBS)
SAY_BACKEND = $(if $(NO_TOOLKIT),@echo "No CUDA toolkit (nvcc) was found: this build is for the CPU only.")
SOURCES = $(shell find include src cli cmake tests examples bench python $(wildcard fuzz) \
                  -name '*.[ch]' -o -name '*.[ch]pp' -o -name '*.cu' -o -name '*.cuh')
TOOLS = build-tools
RUFF = $(TOOLS)/bin/ruff
TOOLS_PYTHON = $(abspath $(TOOLS))/bin/python
MAKE_VENV = PYTHON="$(PYTHON)" scripts/make-venv.sh $(TOOLS)

# Only these goals need Python. A sanitized extension would not load into an ordinary interpreter.
ifneq ($(PRESET),sanitize)
WITH_PYTHON := $(filter test test-python check-versions compare lint,$(MAKECMDGOALS))
endif
# CMake fails on what it remembers of another interpreter.
PYTHON_OPTIONS = -DVOXCONV_BUILD_PYTHON=ON -U "_Python_*" "-DPython_EXECUTABLE=$(TOOLS_PYTHON)"
BUILD_PATH = $(shell realpath -m -- "$(BUILD)")
IN_BUILD = VOXCONV_BUILD="$(BUILD_PATH)" PYTHONPATH="$(BUILD_PATH)/python$${PYTHONPATH:+:$$PYTHONPATH}"

# CTest runs in the build folder, where a relative path would lead elsewhere.
ifdef VOXCONV_TEST_DATA
override VOXCONV_TEST_DATA := $(shell realpath -m -- "$(VOXCONV_TEST_DATA)")
export VOXCONV_TEST_DATA
endif

.PHONY: all help configure demo install package test test-c test-python check-install check-configure check-package \
        check-aarch64 check-versions wheels docs fuzz bench compare tools torch lint lint-packages format clean
.NOTPARALLEL:

all: configure
	@$(COMPILE)
	$(SAY_BACKEND)

help:
	@echo 'make                   build the libraries, examples, benchmark and tests'
	@echo 'make demo [SCAN=file]  label a simulated street, or a cloud, and find its vehicles; draws both'
	@echo 'make install           install the libraries, headers and tool under PREFIX, by default /usr/local'
	@echo 'make package           write a tarball and a .deb to dist/'
	@echo 'make wheels            build and try manylinux wheels for BACKENDS="cpu cu12 cu13", in wheelhouse/; needs a conda'
	@echo 'make test              run the tests; VOXCONV_TEST_DATA=folder adds those on real files'
	@echo 'make test-c            only the C tests, which need no Python'
	@echo 'make test-python       only the Python tests; ARGS=... goes to pytest'
	@echo 'make check-install     install to a temporary folder, and use that and the packages from C'
	@echo 'make check-configure   check that wrong compilers, settings and build folders stop with a remedy'
	@echo 'make check-package     install the Python package by ROUTES="wheel sdist git", and try it'
	@echo 'make check-aarch64     cross-compile the CPU build on Debian, and run its quick tests under qemu'
	@echo 'make check-versions    the Python tests on VERSIONS="oldest newest" of Python and PyTorch; takes ARGS, needs a conda'
	@echo 'make docs              build the manual as a site, in build-docs/site'
	@echo 'make fuzz [SECONDS=n]  fuzz each file reader and the model loader with libFuzzer, for n seconds each'
	@echo 'make bench [ARGS=...]  check and time the kernels; ARGS=--help lists the options'
	@echo 'make compare           time voxconv from C and PyTorch, and any other engine that is installed; takes ARGS'
	@echo 'make lint              check format, types, layering and the launch gate; warnings become errors'
	@echo 'make format            format the sources'
	@echo 'make clean             remove the build folders'
	@echo
	@echo 'Settings: PRESET=release|dev|cpu|sanitize  ARCHS=all|native|"80;90a"  WERROR=ON|OFF  JOBS=n'
	@echo '          BUILD=folder  CMAKE_ARGS=...  PYTHON=interpreter'

configure: $(if $(WITH_PYTHON),tools)
	@scripts/install-packages.sh build
	@scripts/install-laszip.sh
	$(SAY_BACKEND)
	@old=$$(sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' "$(BUILD)/CMakeCache.txt" 2>/dev/null); \
	    [ -z "$$old" ] || [ "$$old" -ef . ] || \
	    { echo "$(BUILD) is set up for the sources in $$old. Remove the folder, or pass another BUILD." >&2; exit 1; }
	@cmake --preset $(PRESET) -B "$(BUILD)" --log-level=WARNING $(OPTIONS)

demo: configure
	@$(COMPILE) --target voxconv_cli simulate_scan
	$(SAY_BACKEND)
	$(if $(SCAN),,"$(BUILD)/examples/simulate_scan" "$(BUILD)/street.bin")
	"$(BUILD)/voxconv" run examples/street_segmenter.safetensors "$(or $(SCAN),$(BUILD)/street.bin)" \
	    -o "$(BUILD)/demo.ply" --png
	"$(BUILD)/voxconv" run examples/street_detector.safetensors "$(or $(SCAN),$(BUILD)/street.bin)" \
	    -o "$(BUILD)/demo_boxes.json" --png

install: all
	umask 022 && cmake --install "$(BUILD)" $(if $(PREFIX),--prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))")

package: all
	@scripts/install-packages.sh package
	umask 022 && cpack --config "$(BUILD)/CPackConfig.cmake" -B dist
	@rm -rf dist/_CPack_Packages

test: test-c $(if $(WITH_PYTHON),test-python)

test-c: all
	ctest --test-dir "$(BUILD)" --verbose --no-tests=error

test-python: all torch
	$(if $(WITH_PYTHON),,$(error The Python tests do not run under the sanitize preset))
	$(IN_BUILD) "$(TOOLS_PYTHON)" -m pytest -q $(ARGS)

PYTHON_oldest = 3.10
PYTHON_newest = 3.14
check-versions: $(addprefix test-python-,$(or $(VERSIONS),oldest newest))
test-python-%: all
	@scripts/make-prefix.sh build-versions/$* scripts/requirements-$*.txt python=$(PYTHON_$*) pip
	$(IN_BUILD) build-versions/$*/bin/python -m pytest -q $(ARGS)

check-install: all
	@scripts/install-packages.sh package
	scripts/check-install.sh "$(BUILD)" $(JOBS)

check-configure:
	@scripts/install-packages.sh build
	scripts/check-configure.sh

check-aarch64:
	@scripts/install-packages.sh build
	@scripts/install-packages.sh aarch64
	scripts/check-aarch64.sh $(JOBS)

docs:
	@$(MAKE_VENV) docs
	PATH="$(abspath $(TOOLS))/bin:$$PATH" NO_MKDOCS_2_WARNING=1 mkdocs build

fuzz:
	@scripts/install-packages.sh build
	@scripts/install-packages.sh fuzz
	JOBS=$(JOBS) scripts/fuzz.sh $(or $(SECONDS),60) $(ARGS)

check-package: torch
	@scripts/install-packages.sh build
	scripts/check-package.sh "$(TOOLS_PYTHON)" $(or $(ROUTES),wheel sdist git)

BACKENDS ?= cpu cu12 cu13
wheels: torch
	scripts/build-wheels.sh $(BACKENDS)
	scripts/check-package.sh "$(TOOLS_PYTHON)" $(BACKENDS:%=wheelhouse/voxconv-*+%-*.whl)

bench: configure
	@$(COMPILE) --target voxconv_bench
	$(SAY_BACKEND)
	"$(BUILD)/bench/voxconv_bench" $(ARGS)

compare: configure torch
	@$(COMPILE) --target voxconv_bench voxconv_python
	"$(TOOLS_PYTHON)" bench/compare.py --build "$(BUILD)" --tsv "$(BUILD)/comparison.tsv" \
	    $(if $(filter cpu,$(PRESET)),--device cpu) $(ARGS)

lint-packages:
	@scripts/install-packages.sh lint

tools torch:
	@$(MAKE_VENV) $@

lint: lint-packages torch configure
	@echo clang-format
	@clang-format --dry-run --Werror $(SOURCES)
	$(RUFF) format --no-cache --check --exclude "*.md" .
	$(RUFF) check --no-cache .
	$(TOOLS)/bin/mypy
	PYTHONPATH=python $(TOOLS)/bin/lint-imports --no-cache
	shellcheck .ci/run scripts/*.sh
	scripts/test-checks.sh
	scripts/check-gate.sh
	scripts/check-layers.sh
	scripts/check-headers.sh
	clang-tidy --quiet tests/standalone/headers/handles.cpp -- -Iinclude -std=c++11
	clang-tidy --quiet tests/standalone/headers/round_trip.c -- -Iinclude -std=c11
	@$(COMPILE)
	$(if $(WITH_PYTHON),$(IN_BUILD) $(TOOLS)/bin/stubtest --mypy-config-file pyproject.toml voxconv._native)
	scripts/check-tidy.sh "$(BUILD)" $(JOBS)

format: lint-packages tools
	@clang-format -i $(SOURCES)
	@$(RUFF) format --no-cache --exclude "*.md" --quiet .

clean:
	rm -rf .mypy_cache .pytest_cache build build-dev build-cpu build-sanitize build-fuzz build-laszip \
	    build-aarch64 build-docs build-versions build-wheels $(TOOLS)
