# shellcheck shell=bash
# ssh with `sshd -i` as its ProxyCommand. Both close every descriptor that they did not open.

# shellcheck source=/dev/null
source "$PROGRAMS/ssh_setup.sh"

main() {
  busy ssh
  busy_under_run sshd
  record sh -c 'exec "$@" <numbers' - ssh -F gate server 'tac' \
    < <(cat ssh_config && echo "ProxyCommand /usr/sbin/sshd -i -f sshd_config -E sshd.log")
  prints '^600000$'
}
