# shellcheck shell=bash
# Guile, whose collector stops threads with signals and scans their stacks and every library's data.

main() {
  busy 'guile*' 'GC_*'
  record guile-3.0 --no-auto-compile -c '(load "gate")' <<'TEXT'
(use-modules (ice-9 threads))
(define (churn) (do ((i 0 (+ i 1)) (sum 0 (+ sum (length (iota 20000))))) ((= i 400) sum)))
(display (map join-thread (list (call-with-new-thread churn) (call-with-new-thread churn))))
TEXT
  prints '8000000 8000000'
}
