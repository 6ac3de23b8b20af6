# shellcheck shell=bash
# SBCL, which stops threads for its collector with SIGUSR2, uses SIGURG itself and mends faults.

main() {
  # It has looked up pthread_create before an attach, so the agent then never sees its threads.
  busy sbcl make_list
  outside_only
  record sbcl --noinform --no-sysinit --no-userinit --non-interactive \
    --eval '(with-open-file (gate "gate") (load gate))' <<'TEXT'
(defun churn () (loop repeat 800 sum (length (make-list 100000))))
(print (mapcar #'sb-thread:join-thread (loop repeat 2 collect (sb-thread:make-thread #'churn))))
(defun descend (depth) (1+ (descend (1+ depth))))
(print (handler-case (descend 0) (storage-condition () :exhausted)))
(print (handler-case (sb-ext:with-timeout 0.2 (loop)) (sb-ext:timeout () :timeout)))
TEXT
  prints ':TIMEOUT'
}
