# shellcheck shell=bash
# ssh-agent, which is set-group-ID, forbids tracing and becomes a daemon.

prepare() { ssh-keygen -q -t ed25519 -N '' -C test -f key; }

main() {
  busy bash execute_command_internal
  record_script <<'TEXT'
eval "$(ssh-agent -s -a agent.sock)" >/dev/null
ssh-add - <key
ssh-add -T key.pub
ssh-add -l
ssh-agent -k >/dev/null
TEXT
  prints ED25519
}
