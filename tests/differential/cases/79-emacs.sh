# shellcheck shell=bash
# Emacs, which maps a dump of its heap, profiles itself with a timer and runs children on terminals.

main() {
  busy 'emacs*'
  record emacs -Q --batch --eval '(with-temp-buffer (insert-file-contents "gate") (eval-buffer))' <<'TEXT'
(profiler-cpu-start 1000000)
(let ((sum 0)) (dotimes (n 1000000) (setq sum (% (+ sum n) 1000003))) (message "%S" sum))
(profiler-cpu-stop)
(message "%S" (> (hash-table-count (profiler-cpu-log)) 0))
(message "%S" (thread-join (make-thread (lambda () (garbage-collect) 7))))
(message "%S" (shell-command-to-string "echo child"))
TEXT
  prints child
}
