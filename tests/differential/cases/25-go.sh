# shellcheck shell=bash
# A static Go program.

prepare() { CGO_ENABLED=0 GOPROXY=off go build -o workload "$PROGRAMS/workload.go"; }

main() {
  busy workload 'main.main*'
  outside_only
  record ./workload
  prints 'signal: user defined signal 1'
}
