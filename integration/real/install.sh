#!/usr/bin/env bash
# Installs the programs and models of this folder's tests into a cache, and prints its path. What is up to date is left alone.
# It needs uv, npm, ollama and unshare.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/gaiad-real
mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9

# part runs a step in an empty folder, unless it last ran there with the same code and arguments.
part() {
	local folder=$cache/$1 stamp
	shift
	stamp=$({ declare -f "$1"; echo "$*"; } | sha256sum)
	[[ $(cat "$folder/stamp" 2>/dev/null) == "$stamp" ]] && return
	echo "Installing $folder" >&2
	rm -rf "$folder"
	mkdir -p "$folder"
	(cd "$folder"; "$@") >&2
	echo "$stamp" >"$folder/stamp"
}

digest() { sha256sum <"$here/testdata/$1"; }

python_packages() {
	uv venv --quiet --python '>=3.11' .
	uv pip sync --quiet --compile-bytecode --python bin/python "$here/testdata/python/requirements.txt"
}

# aider pins each of its dependencies, and takes no newer Python.
aider_packages() {
	uv venv --quiet --python '>=3.11,<3.13' .
	uv pip sync --quiet --compile-bytecode --python bin/python "$here/testdata/aider/requirements.txt"
}

node_packages() {
	cp "$here"/testdata/node/package{,-lock}.json .
	npm ci --ignore-scripts --no-audit --no-fund
	# These two scripts only link the program for this system into place.
	node node_modules/@anthropic-ai/claude-code/install.cjs
	node node_modules/opencode-ai/postinstall.mjs
}

ollama_for_javascript() {
	cp "$here"/testdata/ollama-js/* .
	npm ci --ignore-scripts --no-audit --no-fund
}

# trained_model downloads a repository at a commit, and has Ollama turn it into model.gguf.
trained_model() {
	"$cache/python/bin/hf" download --quiet "$1" --revision "$2" --local-dir source \
		--include model.safetensors --include '*.json' --exclude 'onnx/*' --exclude 'runs/*'
	HOME=$PWD OLLAMA_MODELS=$PWD/store OLLAMA_HOST=127.0.0.1:11434 OLLAMA_NO_CLOUD=1 unshare --map-root-user --net bash -ec '
		ip link set lo up
		ollama serve &>ollama.log &
		trap "kill $!; wait" EXIT
		until ollama list &>/dev/null; do kill -0 $!; sleep 0.1; done
		mv "$("$@")" model.gguf' bash "$cache/python/bin/python" "$here/testdata/convert.py" source
	rm -rf source store .ollama
}

part python python_packages "$(digest python/requirements.txt)"
part aider aider_packages "$(digest aider/requirements.txt)"
part node node_packages "$(digest node/package-lock.json)"
part ollama-js ollama_for_javascript "$(digest ollama-js/package-lock.json)" "$(digest ollama-js/client.mjs)"
part chat trained_model HuggingFaceTB/SmolLM2-135M-Instruct 12fd25f77366fa6b3b4b768ec3050bf629380bac
part embedder trained_model sentence-transformers/all-MiniLM-L6-v2 1110a243fdf4706b3f48f1d95db1a4f5529b4d41
echo "$cache"
