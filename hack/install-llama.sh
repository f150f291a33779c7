#!/usr/bin/env bash
# Puts llama-server in .tools/bin, for the tests: conda-forge's, or else the one on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p .tools/bin

if command -v micromamba >/dev/null; then
  server=$PWD/.tools/llama/bin/llama-server
  [[ -x $server ]] || micromamba create --quiet --yes --prefix "$PWD/.tools/llama" --channel conda-forge 'llama.cpp=9222=cpu*'
elif ! server=$(command -v llama-server); then
  echo "The tests need micromamba on PATH, or llama-server, which comes with llama.cpp." >&2
  exit 1
fi
ln -sf "$server" .tools/bin/llama-server
