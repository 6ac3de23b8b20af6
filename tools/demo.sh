#!/usr/bin/env bash
# Installs what is missing, builds Tailfin, and records javac as it compiles the JDK's own sources:
# attach, dump, SIGKILL, dump again. Everything lands in build/demo.
set -euo pipefail
cd "$(dirname "$0")/.."
demo=$PWD/build/demo

say() { printf '\n== %s\n' "$1"; }
show() { echo "\$ $*" && "$@"; }

say "Building; the first time takes some minutes"
tools/install-packages.sh demo
cmake --preset release --log-level=WARNING >/dev/null
cmake --build --preset release --parallel "$(nproc)"
cmake --install build/release --prefix "$demo" >/dev/null

export PATH=$demo/bin:$PATH TAILFIN_HOME=$demo/home
compile=$PWD/tests/programs/java/compile-jdk.sh
cd "$demo"
UNPACK_ONLY=1 "$compile" javac
rm -rf "$TAILFIN_HOME"

say "Recording javac"
"$compile" javac &
javac=$!
trap 'kill $(jobs -p) 2>/dev/null || true; tailfin daemon stop' EXIT
# The script turns into javac once it has listed the sources.
while [[ $(<"/proc/$javac/comm") != javac ]]; do sleep 0.05; done
show tailfin daemon start --rotate 2s
show tailfin attach "$javac"
show sleep 10
show tailfin dump "$javac" --last 5s -o last.jfr

say "Killing it, which loses nothing"
# On a fast machine it may have finished.
{ show kill -KILL "$javac" && wait "$javac"; } 2>/dev/null || true
show tailfin dump "$javac" -o killed.tfin
show tailfin view hot-methods killed.tfin --limit 10
show tailfin convert killed.tfin -o report.html

say "Open $demo/report.html in a browser"
echo "The JDK's tools read $demo/last.jfr. Tailfin itself is in $demo/bin."
