# shellcheck shell=bash
# stress-ng's stressors of signals, timers and clone, each for a fixed number of operations.

main() {
  busy_under_run stress-ng
  outside_only
  ulimit -c 0
  record_script <<'TEXT'
for stressor in signal sigpending sigq sigrt sigsegv sigsuspend sigfd sigabrt timer clone vfork pthread; do
  stress-ng --quiet --verify "--$stressor" 1 "--$stressor-ops" 50
  echo "$stressor passed"
done
stress-ng --quiet --verify --cpu 1 --cpu-method int64 --cpu-ops 400
TEXT
  prints 'pthread passed'
}
