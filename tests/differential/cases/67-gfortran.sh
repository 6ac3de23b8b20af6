# shellcheck shell=bash
# A Fortran program with OpenMP, whose runtime prints a backtrace from its handler of SIGSEGV.

prepare() {
  cat >sums.f90 <<'TEXT'
program sums
  integer(8) :: n, total = 0
  integer, pointer :: nowhere => null()
  open(10, file='gate', action='read')
  read(10, *) n
  !$omp parallel do reduction(+:total) num_threads(2)
  do n = 1, 100000000
    total = total + mod(n, 1000003_8)
  end do
  print *, total
  flush(6)
  nowhere = 1
end program
TEXT
  gfortran -g -fopenmp -o sums sums.f90
}

main() {
  busy sums start_thread
  ulimit -c 0
  # shellcheck disable=SC2034 # `finish` reads it.
  expected_status=139
  record ./sums <<<1
  normalize 's/0x[0-9a-f]+/ADDRESS/'
  # The frame to which the handler returns has a source line only with libc's debug symbols.
  normalize '/libc_sigaction.c:0$/d'
  prints 'sums.f90:12'
}
