# shellcheck shell=bash
# unshare, with a program as the first process of a new pid namespace.

prepare() { build_workload gcc; }

main() {
  busy_under_run workload Burn
  record_script <<'TEXT'
unshare --map-root-user --pid --fork --mount-proc --net --ipc --uts ./workload
unshare --map-root-user --pid --fork --mount-proc sh -c 'echo $$; sh -c "echo \$\$"; true'
TEXT
  prints '^2$'
}
