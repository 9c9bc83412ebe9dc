#!/usr/bin/env bash
# Fills a folder with what a GPU machine needs to test and time plait: see docs/gpu.md. Usage: make_gpu_kit.sh FOLDER
set -euo pipefail
kit=$1
mkdir -p "$kit"/{bench/gpu_kit,tests,lib/needed,command}

# The system's own C and C++ libraries serve.
libraries_of() { ldd "$1" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|gcc_s|stdc\+\+|plait)\.so/ { print $3 }'; }

library=$(ldd build/plait | awk '/libplait/ { print $1 }')
strip -o "$kit/lib/$library" "build/$library"
loader=$(/sbin/ldconfig -p | awk '/libOpenCL.so.1 / { found = $NF } END { print found }')
libraries_of "build/$library" | xargs cp -t "$kit/lib/needed" "$loader"
strip -o "$kit/command/plait" build/plait
libraries_of build/plait | xargs cp -t "$kit/command"
cat >"$kit/plait" <<'SCRIPT'
#!/bin/sh
kit=$(dirname "$(readlink -f "$0")")
LD_LIBRARY_PATH="$kit/lib:$kit/lib/needed:$kit/command${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" exec "$kit/command/plait" "$@"
SCRIPT
chmod +x "$kit/plait"

cp bench/{__init__,export,networks,yolo}.py "$kit/bench"
cp bench/gpu_kit/*.py "$kit/bench/gpu_kit"
cp tests/support/graphs.py tests/unit/backends/gpu/{*_problems,random_net,cuda_scenarios,opencl_scenarios}.py "$kit/tests"
cp -r tests/models/language/gemma/int4 "$kit/tests/decoder"
du -sh "$kit"
