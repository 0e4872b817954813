# Short commands over CMake. `make help` lists them.

NVCC := $(firstword $(CUDACXX) $(shell command -v nvcc) \
          $(wildcard $(addsuffix /bin/nvcc,$(CUDA_HOME) $(CUDA_PATH) /usr/local/cuda)))

ifdef PRESET
BUILD ?= $(if $(filter release,$(PRESET)),build,build-$(PRESET))
else
PRESET := $(if $(NVCC),release,cpu)
BUILD ?= build
NO_TOOLKIT := $(if $(NVCC),,yes)
endif

# The build folder keeps this setting, so that `make test` and `make lint` share one compilation.
ifneq ($(filter lint,$(MAKECMDGOALS)),)
WERROR = ON
endif

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
OPTIONS = $(if $(ARCHS),"-DVOXCONV_CUDA_ARCHS=$(ARCHS)") $(if $(WERROR),-DVOXCONV_WERROR=$(WERROR)) $(CMAKE_ARGS)
COMPILE = MAKEFLAGS=--no-print-directory cmake --build "$(BUILD)" --parallel $(JOBS)
SAY_BACKEND = $(if $(NO_TOOLKIT),@echo "No CUDA toolkit (nvcc) was found: this build is for the CPU only.")
SOURCES = $(shell find include src cli tests examples bench -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')
TOOLS = build-tools
RUFF = $(TOOLS)/bin/ruff

# CTest runs in the build folder, where a relative path would lead elsewhere.
ifdef VOXCONV_TEST_DATA
override VOXCONV_TEST_DATA := $(shell realpath -m -- "$(VOXCONV_TEST_DATA)")
export VOXCONV_TEST_DATA
endif

.PHONY: all help configure demo test bench lint lint-packages format clean
.NOTPARALLEL:

all: configure
	@$(COMPILE)
	$(SAY_BACKEND)

help:
	@echo 'make                   build the libraries, examples, benchmark and tests'
	@echo 'make demo [SCAN=file]  convolve a simulated street scan, or a KITTI .bin'
	@echo 'make test              run the tests; VOXCONV_TEST_DATA=folder adds the recorded cases'
	@echo 'make bench [ARGS=...]  check and time the kernels; ARGS=--help lists the options'
	@echo 'make lint              check format, layering and the launch gate; warnings become errors'
	@echo 'make format            format the sources'
	@echo 'make clean             remove the build folders'
	@echo
	@echo 'Settings: PRESET=release|dev|cpu|sanitize  ARCHS="80;90a"  WERROR=ON|OFF  JOBS=n'
	@echo '          BUILD=folder  CMAKE_ARGS=...'

configure:
	@scripts/install-packages.sh build
	$(SAY_BACKEND)
	@cmake --preset $(PRESET) -B "$(BUILD)" --log-level=WARNING $(OPTIONS)

demo: configure
	@$(COMPILE) --target convolve_scan simulate_scan
	$(SAY_BACKEND)
	$(if $(SCAN),,"$(BUILD)/examples/simulate_scan" "$(BUILD)/street.bin")
	"$(BUILD)/examples/convolve_scan" "$(or $(SCAN),$(BUILD)/street.bin)"

test: all
	ctest --test-dir "$(BUILD)" --verbose --no-tests=error

bench: configure
	@$(COMPILE) --target voxconv_bench
	$(SAY_BACKEND)
	"$(BUILD)/bench/voxconv_bench" $(ARGS)

lint-packages:
	@scripts/install-packages.sh lint

# Debian 12 has no ruff package.
$(RUFF): scripts/lint-requirements.txt | lint-packages
	python3 -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

lint: lint-packages $(RUFF) configure
	@echo clang-format
	@clang-format --dry-run --Werror $(SOURCES)
	$(RUFF) format --no-cache --check --exclude "*.md" .
	$(RUFF) check --no-cache .
	shellcheck .ci/run scripts/*.sh
	scripts/test-checks.sh
	scripts/check-gate.sh
	scripts/check-layers.sh
	scripts/check-headers.sh
	@$(COMPILE)
	scripts/check-tidy.sh "$(BUILD)" $(JOBS)

format: lint-packages $(RUFF)
	@clang-format -i $(SOURCES)
	@$(RUFF) format --no-cache --exclude "*.md" --quiet .

clean:
	rm -rf build build-dev build-cpu build-sanitize $(TOOLS)
