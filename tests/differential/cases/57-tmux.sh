# shellcheck shell=bash
# A tmux server, which handles SIGWINCH and runs its panes on pseudo-terminals.

ask() { tmux -N -S tmux.sock "$@"; }
has_printed() { ask capture-pane -p | grep -x 500000; }

main() {
  busy 'tmux*'
  start tmux -D -S tmux.sock -f /dev/null
  await ask list-commands
  await ask show-options -s
  attach_to
  ask new-session -d -x 40 -y 10 'seq 500000; exec cat'
  await has_printed
  ask capture-pane -p
  ask kill-server
  finish
}
