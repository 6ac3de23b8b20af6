# shellcheck shell=bash
# Bash with job control, traps, a coprocess and numbered descriptors.

main() {
  busy bash execute_command_internal
  record_script <<'TEXT'
set -m +e
trap 'echo trapped URG' URG
trap 'echo trapped WINCH' WINCH
for ((i = 0; i < 50000; i++)); do :; done
sh -c 'kill -STOP $$; exit 7' &
wait %1 2>/dev/null; echo "stopped: $?"
bg %1 >/dev/null
wait -f %1 2>/dev/null
set +m
kill -URG $$
for fd in {3..12}; do eval "exec $fd>>result/descriptors"; echo "$fd" >&"$fd"; eval "exec $fd>&-"; done
coproc cat
echo hello >&"${COPROC[1]}"; read -r word <&"${COPROC[0]}"; echo "$word"
yes | head -n 1; echo "pipe: ${PIPESTATUS[*]}"
ls /proc/self/fd
grep -E '^Sig(Blk|Ign)' /proc/self/status
TEXT
  prints 'pipe: 141 0'
}
