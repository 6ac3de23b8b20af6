# shellcheck shell=bash
# PHP, whose time limit is a SIGPROF timer, with a fork and fibers.

main() {
  busy php zend_call_function
  # shellcheck disable=SC2034 # `finish` reads it.
  expected_status=255
  # shellcheck disable=SC2016 # The variables are PHP's.
  record php -n -r 'file_get_contents("gate");
    $child = pcntl_fork();
    if ($child == 0) exit(7);
    pcntl_waitpid($child, $status);
    echo "child: $status\n";
    set_time_limit(1);
    (new Fiber(function () { for (;;); }))->start();'
  prints 'Maximum execution time'
}
