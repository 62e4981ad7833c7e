PYTHON ?= python3
MODEL ?= $(or $(LOGITSMITH_MODEL),HuggingFaceTB/SmolLM2-135M-Instruct)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# A build for CUDA needs the toolkit to compile and the driver to load. `make NVCC=` goes without.
NVCC ?= $(shell nvidia-smi >/dev/null 2>&1 && PATH="$$PATH:/usr/local/cuda/bin" command -v nvcc)
LEAN_BUILD := SKBUILD_CMAKE_DEFINE="LLAVA_BUILD=OFF;CMAKE_PROJECT_llama.cpp_INCLUDE=$(CURDIR)/scripts/lean-llama.cmake"

.PHONY: install serve proxy test test-all test-models test-frontends test-vllm lint bench bench-guards soak

install: .venv/.server

serve: .venv/.server
	$(BIN)/logitsmith serve --model "$(MODEL)" $(ARGS)

# MODEL's default is for `serve`. Here, without one, each request names its own.
proxy: .venv/.proxy
	@test -n "$(UPSTREAM)" || { echo "Set UPSTREAM, as in UPSTREAM=http://127.0.0.1:11434" >&2; exit 1; }
	$(BIN)/logitsmith serve --upstream "$(UPSTREAM)" $(if $(filter file,$(origin MODEL)),,--model "$(MODEL)") $(ARGS)

# Two processes share the cores, so llama.cpp's idle threads must sleep and not spin.
test: .venv/.test
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n 2 --dist loadfile \
		-m "not slow and not torch and not package and not models and not vllm and not frontends" $(ARGS)

test-all: .venv/.test .venv/.torch
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -n 2 --dist loadfile \
		-m "not models and not vllm and not frontends" $(ARGS)

test-models: .venv/.test
	$(BIN)/pytest -m models $(ARGS)

test-frontends: .venv/.test $(addprefix .venv-frontends/.,sillytavern open-webui agents)
	$(BIN)/pytest -m frontends $(ARGS)

test-vllm: .venv/.test
	@test -n "$(VLLM_PYTHON)" || { echo "Set VLLM_PYTHON to the python that has vLLM." >&2; exit 1; }
	"$(VLLM_PYTHON)" -m pip install --quiet --disable-pip-version-check --editable .
	VLLM_PYTHON="$(VLLM_PYTHON)" $(BIN)/pytest -m vllm $(ARGS)

bench: .venv/.bench .venv/.torch
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ARGS)

bench-guards: .venv/.bench
	PYTHONPATH=tests $(BIN)/python -m benchmarks.guards $(ARGS)

soak: .venv/.bench
	PYTHONPATH=tests $(BIN)/python -m benchmarks.soak $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.proxy: pyproject.toml
	@PYTHON="$(PYTHON)" sh scripts/check-tools.sh
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing into .venv."
	@$(PIP) --editable ".[proxy]"
	@touch $@

.venv/.server: pyproject.toml $(if $(NVCC),.venv/.cuda)
	@PYTHON="$(PYTHON)" sh scripts/check-tools.sh compiler
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(PIP) "pip>=25.1"
	@echo "Installing into .venv. The first time on a machine this compiles llama.cpp, which takes"
	@echo "about four minutes on two cores. pip keeps the result, so it happens only once."
	@$(LEAN_BUILD) $(PIP) --editable ".[server]"
	@touch $@

# Without its cache, since pip would take a build for the CPU from there.
.venv/.cuda: pyproject.toml
	@PYTHON="$(PYTHON)" sh scripts/check-tools.sh compiler
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Compiling llama.cpp for CUDA with $(NVCC), which takes a good while."
	@CUDACXX="$(NVCC)" CMAKE_ARGS="-DGGML_CUDA=on $(CMAKE_ARGS)" $(LEAN_BUILD) \
		$(PIP) --force-reinstall --no-deps --no-cache-dir "$(shell grep -om1 'llama-cpp-python[<=>][^"]*' pyproject.toml)"
	@touch $@

.venv/.test .venv/.torch .venv/.bench: .venv/.%: .venv/.server
	@echo "Installing the $* group of development packages."
	@$(PIP) --group $*
	@touch $@

.venv-frontends/.sillytavern:
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(@D)/sillytavern sillytavern@1.19.0
	@touch $@

.venv-frontends/.agents:
	npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(@D)/agents \
		@openai/codex@0.177.4 @anthropic-ai/claude-code@2.1.358
	@touch $@

.venv-frontends/.open-webui:
	$(PYTHON) -m venv $(@D)/open-webui
	$(@D)/open-webui/bin/python -m pip install --quiet --disable-pip-version-check torch==2.13.0 open-webui==0.12.4
	@touch $@
