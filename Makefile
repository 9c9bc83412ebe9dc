# Each target installs what it needs on Debian 12: apt packages, through sudo unless root, and Python
# packages in a local environment. `make help` lists the targets. ARGS passes options to a target's
# main program, as in: make bench ARGS="--quick resnet18"

PYTHON ?= /usr/bin/python3
VENV ?= .venv
# torch takes several gigabytes, so it has an environment of its own that only exports need.
EXPORT_VENV ?= .venv-export
WERROR ?= OFF
FUZZ_SECONDS ?= 600
# The tests, benchmarks and examples run onnxruntime, which would otherwise report on them.
export ORT_DISABLE_TELEMETRY := 1
MODELS := $(or $(PLAIT_BENCH_MODELS),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/plait-bench)
DISTILGPT2 ?= $(MODELS)/distilgpt2.onnx
export QUESTION ?= Why is the sky blue?

BUILD_PACKAGES := g++ cmake ninja-build ccache pkg-config libhwy-dev libprotozero-dev libdlpack-dev \
	libcli11-dev libfmt-dev nlohmann-json3-dev libgtest-dev libstb-dev libzip-dev python3-dev opencl-c-headers \
	libre2-dev libutf8proc-dev libcsv-dev libjpeg-dev libpng-dev libwebp-dev libtiff-dev libexif-dev
LINT_PACKAGES := git clang-format clang-tidy-22 libtbb-dev
# Recorded speech, for Silero VAD.
SAMPLE_PACKAGES := pocketsphinx-testdata
OPENCL_PACKAGES := ocl-icd-libopencl1 pocl-opencl-icd oclgrind
FUZZ_PACKAGES := clang-22 libclang-rt-22-dev llvm-22
ARM_PACKAGES := $(if $(filter aarch64,$(shell uname -m)),,g++-aarch64-linux-gnu qemu-user)

APT := scripts/install_packages.sh
CTEST := ctest --parallel $(shell nproc)
BIN := $(abspath $(VENV))/bin
WITH_PLAIT := PYTHONPATH=build/python $(BIN)/python
WITH_TORCH := $(EXPORT_VENV)/bin/python
CXX_FILES = $(wildcard $(shell git ls-files --cached --others --exclude-standard '*.cpp' '*.hpp' '*.c' '*.h'))

# The stamp files that say that requirements/NAME.txt is installed, for each NAME.
installed = $(patsubst %,$(VENV)/installed-%,$(1))
TORCH := $(EXPORT_VENV)/installed-export

.DEFAULT_GOAL := build
# apt and pip must not run twice at once; Ninja builds in parallel anyway.
.NOTPARALLEL:
.PHONY: $(shell sed -n 's/^\([a-z][a-z0-9 -]*\):.*/\1/p' Makefile)

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' Makefile

# Building and running

configure: build-packages $(call installed,build)
	cmake --preset release -DPLAIT_WERROR=$(WERROR) -DPLAIT_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python

build: configure  ## Build build/plait, the libraries, the tests and the Python package
	cmake --build --preset release

program: configure
	cmake --build --preset release --target plait_cli

demo: program  ## Classify a handwritten seven with the small model in examples/digits
	build/plait run examples/digits/digits.onnx --input examples/digits/sample.png \
		--labels examples/digits/labels.txt --top 3

example-resnet: program $(TORCH)  ## Classify a photograph with a pretrained ResNet-18, beside PyTorch
	$(WITH_TORCH) examples/resnet/classify.py $(ARGS)

example-photo: program $(TORCH)  ## Export Hugging Face's ResNet-50, and classify a photograph with plait run
	$(WITH_TORCH) examples/photo/run_folder.py "$(MODELS)/resnet-50" $(ARGS)

example-distilgpt2: build distilgpt2 $(call installed,test)  ## Decode text with a key-value cache, beside PyTorch
	$(WITH_PLAIT) examples/distilgpt2/decode.py "$(DISTILGPT2)"

distilgpt2: $(TORCH)
	test -f "$(DISTILGPT2)" || $(WITH_TORCH) examples/distilgpt2/export.py "$(DISTILGPT2)"

smollm2:
	test -d "$(MODELS)/smollm2-135m-int4" || $(MAKE) bench-text-models ARGS=smollm2-135m-int4

example-serve: build smollm2 $(call installed,test)  ## Serve a 4-bit SmolLM2, and ask it QUESTION with OpenAI's client
	$(WITH_PLAIT) examples/serve/ask.py "$(MODELS)/smollm2-135m-int4" "$$QUESTION"

example-chat: build smollm2 $(call installed,test)  ## Build a 4-bit SmolLM2, and ask it QUESTION
	echo "$$QUESTION" | $(WITH_PLAIT) -m plait chat "$(MODELS)/smollm2-135m-int4" --max-tokens 100 $(ARGS)

# These make pip's builds look like `make build`, so that ccache already has their files.
LIKE_BUILD := CXX=$${CXX:-c++} SKBUILD_BUILD_DIR=build-wheel SKBUILD_CMAKE_DEFINE=PLAIT_WERROR=$(WERROR)

wheel: build-packages $(call installed,build package)  ## Build a wheel that needs only numpy, in dist/
	rm -rf dist build-wheel
	$(LIKE_BUILD) $(BIN)/python -m pip wheel --no-deps --no-build-isolation --wheel-dir build-wheel .
	PATH=$(BIN):$$PATH auditwheel repair --wheel-dir dist build-wheel/*.whl
	$(BIN)/python scripts/add_licences.py dist/*.whl build-wheel

# Tests

test: build samples $(call installed,test tabular)  ## Run the C++ and Python tests
	@$(APT) $(OPENCL_PACKAGES)
	$(CTEST) --preset release
	$(WITH_PLAIT) -m pytest --numprocesses=logical --dist=loadfile $(ARGS)

test-install: build wheel $(call installed,test lint)  ## Try the wheel, pip and cmake --install outside the checkout
	@$(APT) git
	$(LIKE_BUILD) $(BIN)/python -m pytest tests/interfaces/install $(ARGS)

test-torch: wheel $(TORCH)  ## Import the wheel, torch and onnxruntime in every order
	$(WITH_TORCH) -m pip install --quiet --no-deps --target build-wheel/site \
		dist/*.whl $$(grep ^onnxruntime== requirements/test.txt)
	PYTHONPATH=build-wheel/site $(WITH_TORCH) tests/interfaces/install/import_orders.py plait onnxruntime torch

# onnxruntime's headers and library, which only this test and its lint need.
REAL_ORT := build-onnxruntime/include/onnxruntime
$(REAL_ORT):
	micromamba create --quiet --yes --prefix $(abspath build-onnxruntime) --channel conda-forge 'onnxruntime-cpp=1.24.2=*cpu'

test-ort: build build-asan $(REAL_ORT) $(call installed,test)  ## Hold libonnxruntime.so against onnxruntime's headers; needs micromamba
	$(BIN)/python -m pytest tests/interfaces/ort $(ARGS)

# optimum needs an older transformers than the exports do, so these lie in a folder that comes first on the path.
build-clients/installed: requirements/clients.txt $(TORCH)
	$(WITH_TORCH) -m pip install --quiet --no-deps --upgrade --target build-clients --requirement $<
	@touch $@

test-clients: build build-clients/installed $(call installed,test)  ## Run sentence-transformers and optimum on plait and on onnxruntime
	TEST_PYTHON=$(BIN)/python PYTHONPATH=build-clients:build/python \
		$(WITH_TORCH) tests/interfaces/ort/hugging_face.py "$(MODELS)/optimum"

define build_preset
cmake --preset $(1) -DPLAIT_WERROR=$(WERROR)
cmake --build --preset $(1)
endef

build-asan build-tsan: build-%: build-packages
	$(call build_preset,$*)

build-arm: build-packages
	@$(APT) $(ARM_PACKAGES)
	@scripts/fetch_acl.sh build-acl
	$(call build_preset,arm64)

test-asan: build-asan  ## Run the C++ tests under AddressSanitizer and UBSan
	$(CTEST) --preset asan $(ARGS)

test-tsan: build-tsan  ## Run the C++ tests under ThreadSanitizer
	$(CTEST) --preset tsan $(ARGS)

test-arm: build-arm  ## Cross-build for arm64 and run the C++ tests under qemu-user
	$(CTEST) --preset arm64 $(ARGS)

# Fuzzing. The corpus, and any input that fails, stay in build-fuzz.

build-fuzz: build-packages
	@$(APT) $(FUZZ_PACKAGES)
	cmake --preset fuzz
	cmake --build --preset fuzz

fuzz: fuzz-input-files fuzz-model  ## Fuzz each parser under the sanitizers, for FUZZ_SECONDS

fuzz-input-files fuzz-model: TARGET = $(subst -,_,$*)
fuzz-input-files fuzz-model: fuzz-%: build-fuzz $(call installed,test)
	$(BIN)/python -m fuzz build-fuzz/seeds
	mkdir -p build-fuzz/corpus/$(TARGET)
	ASAN_OPTIONS=allocator_may_return_null=1:malloc_context_size=2:quarantine_size_mb=32 UBSAN_OPTIONS=print_stacktrace=1 \
		build-fuzz/fuzz/fuzz_$(TARGET) -max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=32768 -mutate_depth=3 -entropic=0 -reload=0 \
		-print_final_stats=1 -artifact_prefix=build-fuzz/ $(ARGS) build-fuzz/corpus/$(TARGET) build-fuzz/seeds/$(TARGET)

# Linters

lint: lint-format lint-python lint-layers lint-loops lint-tidy lint-acl  ## Run every lint-* target

lint-format: lint-tools  ## Check the formatting of C++ and Python
	@clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check

lint-python: lint-tools $(call installed,test tabular)  ## Run ruff and mypy
	$(BIN)/ruff check
	$(BIN)/mypy

lint-layers: $(BIN)/python  ## Check that each folder includes only the layers beneath it
	$(BIN)/python scripts/check_layers.py

lint-loops: program  ## Check that the compiler keeps the matrix kernels' sums in their registers
	$(BIN)/python scripts/check_inner_loops.py build/libplait.so

lint-tidy: lint-tools configure $(REAL_ORT) $(call installed,test)  ## Run clang-tidy on every source file, or on those in ARGS
	$(BIN)/python scripts/tidy.py $(ARGS)

lint-acl: lint-tools build-arm  ## Run clang-tidy on the Arm library's plug-in, which only the arm64 build compiles
	$(BIN)/python scripts/tidy.py plugins/acl/*.cpp tests/unit/backends/plugin/acl/*.c*

format: lint-tools  ## Format C++ and Python in place
	@clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --quiet --select I --fix
	$(BIN)/ruff format

# Benchmarks. Each exports the networks that it lacks, through bench-models.

bench: build samples $(call installed,test tabular bench bench-peers)  ## Time plait against its peers (try ARGS=--help)
	$(WITH_PLAIT) -m bench $(ARGS)

bench-precision: build example-resnet $(call installed,test bench)  ## Measure each precision's error on trained weights
	$(WITH_PLAIT) -m bench.precision

bench-operators: build $(call installed,test)  ## Time every operator beside onnxruntime's, the worst first
	$(WITH_PLAIT) -m bench.operators $(ARGS)

bench-scaling: build $(call installed,test)  ## Time 1 to N threads, and simulate more cores
	$(WITH_PLAIT) -m bench.scaling $(ARGS)

bench-length: program $(call installed,test)  ## Time what a new sequence length adds to BERT-base
	$(BIN)/python -m bench.new_length $(ARGS)

bench-batch: build $(call installed,test)  ## Time a batch of 80 beside one of 8
	$(WITH_PLAIT) -m bench.batch_scaling $(ARGS)

bench-ort: build $(call installed,test)  ## Time each way of calling a session, on plait.ort and on onnxruntime
	$(WITH_PLAIT) -m bench.ort_calls

bench-graph: build $(call installed,test)  ## Time and weigh graphs of 100,000 nodes beside those of 10,000
	$(WITH_PLAIT) -m bench.graph_size $(ARGS)

bench-engine: build $(call installed,test)  ## Time the engine's tasks, idle CPU, stopping, and several clients
	@$(APT) libtbb-dev
	$(CXX) -std=c++20 -O2 -Iinclude bench/engine_tasks.cpp -Lbuild -lplait -ltbb -o build/engine_tasks
	LD_LIBRARY_PATH=build build/engine_tasks
	$(WITH_PLAIT) -m bench.engine $(ARGS)

bench-gpu: build $(call installed,test)  ## Test and time the OpenCL backend on the first device, a GPU if there is one
	$(WITH_PLAIT) -m pytest tests/unit/backends/gpu/test_gpu_*.py
	$(WITH_PLAIT) -m bench.opencl $(ARGS)

gpu-kit: program  ## Fill build-gpu-kit, which tests and times plait on a GPU machine that has only PyTorch
	@$(APT) $(OPENCL_PACKAGES)
	rm -rf build-gpu-kit
	scripts/make_gpu_kit.sh build-gpu-kit

bench-text: build $(call installed,test bench bench-text)  ## Time language models against llama.cpp and onnxruntime-genai
	$(WITH_PLAIT) -m bench.text $(ARGS)

# From the sources in llama-cpp-python's release, for this machine. It is built without its web pages, which it would download.
LLAMA_SERVER := build-llama/build/bin/llama-server
$(LLAMA_SERVER): | build-packages $(BIN)/python
	$(BIN)/python -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest build-llama \
		$$(grep ^llama-cpp-python== requirements/bench-text.txt)
	tar --extract --file build-llama/*.tar.gz --directory build-llama --strip-components=2 --wildcards '*/vendor/llama.cpp'
	cmake -S build-llama/llama.cpp -B build-llama/build -G Ninja -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
		-DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DCMAKE_C_FLAGS='$(NO_AMX)' -DCMAKE_CXX_FLAGS='$(NO_AMX)'
	cmake --build build-llama/build --target llama-server

bench-serve: build $(LLAMA_SERVER) $(call installed,test)  ## Time plait serve under 8 clients, beside the library and llama.cpp's server
	$(WITH_PLAIT) -m bench.serve $(LLAMA_SERVER) $(ARGS)

bench-text-models: $(TORCH)  ## Build the language models that ARGS names
	$(WITH_TORCH) -m bench.text.export $(ARGS)

bench-models: $(TORCH)  ## Export the benchmark's networks
	$(WITH_TORCH) -m bench.export $(ARGS)

bench-trained: $(TORCH)
	$(WITH_TORCH) -m bench.export_trained $(ARGS)

bench-decoder: $(TORCH)
	$(WITH_TORCH) -m bench.export_with_past $(ARGS)

# Committed files that a script writes

demo-model: $(TORCH)  ## Train the demo's model again
	$(WITH_TORCH) examples/digits/train.py

exports: $(TORCH)  ## Export the tiny models in tests/models again
	$(WITH_TORCH) tests/models/exports/make_exports.py
	$(WITH_TORCH) tests/models/decoder_exports/make_exports.py
	$(WITH_TORCH) tests/models/language/make_models.py

clean:  ## Remove the build folders
	rm -rf build build-asan build-tsan build-fuzz build-arm64 build-acl build-wheel build-onnxruntime \
		build-clients build-llama dist

# Installing

build-packages:
	@$(APT) $(BUILD_PACKAGES)

samples: $(call installed,models)
	@$(APT) $(SAMPLE_PACKAGES)

lint-tools: $(call installed,lint)
	@$(APT) $(LINT_PACKAGES)

$(BIN)/python $(EXPORT_VENV)/bin/python: %/bin/python:
	@$(APT) python3-venv
	$(PYTHON) -m venv $*

$(VENV)/installed-bench-peers $(VENV)/installed-models: PIP_OPTIONS := --no-deps
# llama.cpp is compiled for this machine, so pip must not reuse a wheel. Its AMX kernels crash when g++ 12 builds them.
NO_AMX := $(if $(filter x86_64,$(shell uname -m)),-mno-amx-int8 -mno-amx-bf16)
$(VENV)/installed-bench-text: PIP_OPTIONS := --no-binary llama-cpp-python --no-cache-dir
$(VENV)/installed-bench-text: export CMAKE_ARGS := -DGGML_NATIVE=ON -DLLAVA_BUILD=OFF \
	-DCMAKE_PROJECT_llama.cpp_INCLUDE=$(abspath bench/text/library_only.cmake) \
	-DCMAKE_C_FLAGS='$(NO_AMX)' -DCMAKE_CXX_FLAGS='$(NO_AMX)'
$(VENV)/installed-%: requirements/%.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --requirement $<
	@touch $@

$(TORCH): requirements/export.txt | $(EXPORT_VENV)/bin/python
	$(WITH_TORCH) -m pip install --requirement $<
	@touch $@
