#!/usr/bin/env bash
# Installs what is missing, builds Tailfin, and finds the fault in a service that is slow while it
# is idle: attach, SIGKILL, dump, explain. Everything lands in build/demo.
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
javac -d "$demo/classes" tools/demo/Shop.java
cd "$demo"
rm -rf "$TAILFIN_HOME"
trap 'kill $(jobs -p) 2>/dev/null || true; tailfin daemon stop' EXIT

# Starts a server in the background, and reads its address into the variable that is named first.
start() {
  rm -f address && mkfifo address
  java -cp classes shop.Shop "${@:2}" >address &
  read -r "${1?}" <address
}

say "Starting a shop, its bank and its customers"
bank_address='' shop_address=''
start bank_address bank
start shop_address shop "$bank_address"
shop=$!
java -cp classes shop.Shop customers "$shop_address" &
show tailfin attach "$shop"

say "After a few seconds it turns slow, though it uses no CPU time"
show sleep 10

say "Killing it, which loses nothing"
{ show kill -KILL "$shop" && wait "$shop"; } 2>/dev/null || true
show tailfin dump "$shop" -o killed.tfin
show tailfin explain killed.tfin
show tailfin convert killed.tfin -o report.html
show tailfin convert killed.tfin -o killed.jfr

say "Open $demo/report.html in a browser"
echo "The JDK's tools read $demo/killed.jfr. Tailfin itself is in $demo/bin."
