# shellcheck shell=bash
# A Go program that is linked with glibc, so that the loader preloads into it.

prepare() {
  cp "$PROGRAMS/workload.go" .
  printf 'package main\nimport "C"\n' >cgo.go
  CGO_ENABLED=1 GOPROXY=off go build -o workload workload.go cgo.go
}

main() {
  busy workload 'main.main*'
  outside_only
  record ./workload
  prints 'signal: user defined signal 1'
}
