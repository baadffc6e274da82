PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
WINDOWS := .tools/windows
LOWEST := .tools/lowest
LOWEST_TESTS ?= tests/install/test_commands.py tests/engine/numerics \
	$(patsubst %,tests/engine/network/test_%.py,corners random_graphs load heads) \
	tests/engine/batch/test_instances.py tests/language/syntax/test_parser.py \
	$(patsubst %,tests/language/soundness/test_%.py,prove declared functions) \
	tests/server/test_protocol.py tests/server/test_run_comments.py \
	-k 'not mutant and not random_rule and not competitions_scripts'

.PHONY: setup demo test test-install test-windows test-lowest lint extension test-editor

setup: $(INSTALLED)

# An editable install copies the example, so a change to it installs again.
$(INSTALLED): pyproject.toml $(wildcard examples/*.* examples/*/*.*)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	$(BIN)/python -m compileall -q language engine server
	touch $@

demo: setup
	@echo; echo '== Prove a certifier'
	$(BIN)/flowcert check examples/certifier.cf
	@echo; echo '== Find the mistake in a broken one'
	$(BIN)/flowcert check examples/broken.cf; test $$? -eq 1
	@echo; echo '== Certify a digit classifier'
	$(BIN)/flowcert certify examples/certifier.cf examples/nets/digits.onnx examples/specs/seven.vnnlib
	@echo; echo '== Twice as far from the image, one pass cannot tell'
	$(BIN)/flowcert certify examples/nets/digits.onnx examples/specs/seven_hard.vnnlib --single-pass; test $$? -eq 3
	@echo; echo '== The search settles it'
	$(BIN)/flowcert certify examples/nets/digits.onnx examples/specs/seven_hard.vnnlib
	@echo; echo '== Derive a precondition'
	$(BIN)/flowcert precondition examples/nets/tiny.onnx --input 1,2 --post '5 < Y_0 < 7' --post '3 < Y_1 < 5'

# Many tests wait on a child process, so three workers keep two cores busy.
test: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 3 --dist worksteal

test-install: setup
	$(BIN)/pytest --quiet tests/install/test_install.py

test-windows: setup $(WINDOWS)/python.exe
	@command -v wine >/dev/null || test "$$(id -u)" = 0 || \
		{ echo 'These tests need wine on PATH. Install that first.'; exit 1; }
	@command -v wine >/dev/null || { apt-get update -qq && DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends wine wine64 >/dev/null; }
	$(BIN)/pytest --quiet tests/install/test_windows.py

$(WINDOWS)/python.exe:
	micromamba create --quiet --yes --prefix "$(abspath $(WINDOWS))" --platform win-64 \
		--override-channels --channel conda-forge python=3.11

# Each library at its lower bound, on the tests that lean on it most.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python tests/install/lower_bounds.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
		--only-binary :all: --constraint $(LOWEST)/constraints.txt '.[test]'
	env -u PYTHONDONTWRITEBYTECODE OPENBLAS_NUM_THREADS=1 $(LOWEST)/bin/pytest --quiet \
		$(LOWEST_TESTS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy benchmarks examples
	$(BIN)/lint-imports
	$(MAKE) -C vscode-extension lint-extension

extension test-editor: setup
	$(MAKE) -C vscode-extension $@
