# A short front to CMake. build/ holds the programs; build-test/ the sanitized ones and the tests.
# Each target first installs the Debian packages that it lacks, or elsewhere lists what is missing,
# unless FRESHET_NO_SETUP is set.
export PYTHON ?= /usr/bin/python3
# The tests on real Slurm mostly wait, so there are many more workers than cores.
TEST_JOBS ?= 10
CTEST = ctest --test-dir build-test --output-on-failure --no-tests=error
# For each fuzz target.
SECONDS ?= 300
# The release for test-slurm.
SLURM ?= 26.05
PREFIX ?= /usr/local
# Where test-package and test-debian13 keep their Debian trees.
TREES ?= /var/tmp/freshet-trees

.PHONY: portable portable-pins test-portable
.PHONY: all run test test-build strict-build seeds interop lint bench soak screenshot fixture clean
.PHONY: install package test-package test-debian13 fuzz fuzz-short fuzz-build interop-tools
.PHONY: test-slurm
.NOTPARALLEL:

all: setup-build build/build.ninja
	ninja -C build

run: setup-run all
	build/freshet sandbox --config examples/reference.yaml -- examples/reference.sh

install: all
	umask 022 && DESTDIR="$(DESTDIR)" cmake --install "$(or $(FRESHET_BUILD),build)" --prefix "$(PREFIX)"

package: setup-package
	scripts/package

portable: setup-portable
	$(PYTHON) packaging/portable/build.py

portable-pins: setup-portable
	$(PYTHON) packaging/portable/pins.py

test-portable: setup-portable-test portable build-test/build.ninja
	ninja -C build-test clock_ahead own_address peer_uid
	scripts/test-portable $(PYTEST_ARGS)

test-package: setup-package setup-tree
	scripts/test-package "$(TREES)/package"

test-debian13: setup-tree
	scripts/debian-tree trixie "$(TREES)/trixie" "$(CURDIR)" /mnt/scripts/test-in-tree $(PYTEST_ARGS)

# --collect-only compiles the tests once for all the workers, which report any error in them. The
# fault simulation has a clock of its own, so it can do with the time that pytest leaves over.
test: test-build
	$(CTEST) -j 4 -E fault_run
	PYTHONDONTWRITEBYTECODE= $(PYTHON) -m pytest --collect-only >/dev/null || true
	scripts/beside 'nice -n 19 $(CTEST) -R fault_run' \
	    $(PYTHON) -m pytest -n $(TEST_JOBS) --dist loadgroup

test-slurm: test-build
	scripts/fetch-slurm $(SLURM)
	FRESHET_SLURM=$(SLURM) $(PYTHON) -m pytest -n $(TEST_JOBS) --dist loadgroup $(PYTEST_ARGS)

test-build: setup-test build-test/build.ninja
	ninja -C build-test

interop-tools: setup-snakemake
	scripts/setup-oci-sdk "$(CURDIR)/build-interop/oci-sdk"
	test -n "$(MOTO_SERVER)" || scripts/setup-interop "$(CURDIR)/build-interop"
	test -n "$(GCE_DISCOVERY)" || scripts/setup-discovery "$(CURDIR)/build-interop/compute.v1.json"
	test -n "$(WORKFLOW_PYTHON)" || scripts/setup-workflow-tools "$(CURDIR)/build-interop/workflows"

interop: test-build interop-tools
	GCE_DISCOVERY="$(or $(GCE_DISCOVERY),$(CURDIR)/build-interop/compute.v1.json)" \
	MOTO_SERVER="$(or $(MOTO_SERVER),$(CURDIR)/build-interop/moto/bin/moto_server)" \
	WORKFLOW_PYTHON="$(or $(WORKFLOW_PYTHON),$(CURDIR)/build-interop/workflows/bin/python)" \
	    $(PYTHON) -m pytest tests/interop

fuzz: fuzz-build
	scripts/fuzz $(SECONDS) $(CASES)

fuzz-short: fuzz-build
	scripts/fuzz short $(CASES)

fuzz-build: setup-fuzz build-fuzz/build.ninja
	ninja -C build-fuzz fuzzers

strict-build: setup-test
	cmake -S . -B build-strict -G Ninja -DFRESHET_WERROR=ON -DFRESHET_TESTS=ON
	ninja -C build-strict freshet freshetd freshet-run test_fault_run

seeds: strict-build
	build-strict/tests/test_fault_run

lint: setup-lint test-build
	scripts/lint

bench: setup-test all
	FRESHET_BUILD=build PYTHONPATH=tests $(PYTHON) bench/run.py $(CASES) \
	    $(if $(SCALE),--scale $(SCALE))

soak: test-build all
	FRESHET_BUILD=build PYTHONPATH=tests $(PYTHON) bench/soak.py $(MINUTES)

screenshot: setup-screenshot test-build
	PYTHONPATH=tests $(PYTHON) scripts/screenshot.py $(FOLDER)

fixture: test-build
	PYTHONPATH=tests $(PYTHON) scripts/save-format.py

setup-%:
	@scripts/setup $*

build/build.ninja:
	cmake -S . -B build -G Ninja

build-test/build.ninja:
	cmake -S . -B build-test -G Ninja -DFRESHET_SANITIZE=ON -DFRESHET_TESTS=ON -DFRESHET_WERROR=ON

build-fuzz/build.ninja:
	cmake -S . -B build-fuzz -G Ninja -DCMAKE_C_COMPILER=clang -DFRESHET_SANITIZE=ON -DFRESHET_FUZZ=ON

clean:
	rm -rf build build-* dist
