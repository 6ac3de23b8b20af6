# shellcheck shell=bash
# setpriv, which gives up capabilities and, as root, changes its user.

prepare() { build_workload gcc; }

main() {
  busy_under_run workload Burn
  # shellcheck disable=SC2154 # trial.sh sets it.
  record_script <<TEXT
${as_ordinary_user[*]:-setpriv} --no-new-privs --inh-caps=-all --pdeathsig TERM ./workload
setpriv --no-new-privs --pdeathsig TERM setpriv --dump
TEXT
  prints 'Parent death signal: TERM'
}
