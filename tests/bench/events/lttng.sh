#!/usr/bin/env bash
# Usage: lttng.sh WRITER BATCHES. Prints the writer's line, and a line with the events dropped.
# The session daemon is private: root's would serve the whole machine, so root steps down.
set -euo pipefail
work=$(mktemp -d)
cp "$1" "$work/writer"
as=(env HOME="$work" LTTNG_HOME="$work")
if [[ $EUID == 0 ]]; then
  chown nobody "$work"
  as+=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
fi
cd "$work"
"${as[@]}" lttng-sessiond --no-kernel --quiet &
daemon=$!
trap 'kill "$daemon"; wait; rm -rf "$work"' EXIT
control() { "${as[@]}" lttng --no-sessiond "$@"; }
until control list &>/dev/null; do kill -0 "$daemon"; done
{
  control create bench --output="$work/trace"
  control enable-channel --userspace --discard --subbuf-size=2M --num-subbuf=4 events
  control enable-event --userspace --channel events bench:request
  control start
} >&2
"${as[@]}" ./writer "$2"
control stop >&2
control list bench | awk '/Discarded events/ { print $3 }'
