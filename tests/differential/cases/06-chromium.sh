# shellcheck shell=bash
# Headless Chromium with its sandbox: namespaces, a zygote that must have one thread, and seccomp.
# Tags: network

prepare() {
  cat >page.html <<'TEXT'
<body><script>
let sum = 0;
for (let i = 0; i < 3e7; i++) sum = (sum + i * 7) % 1000003;
document.body.textContent = 'sum ' + sum;
</script>
TEXT
}

main() {
  busy chromium
  outside_only
  # shellcheck disable=SC2154 # trial.sh sets it.
  record "${as_ordinary_user[@]}" /usr/bin/python3 "$PROGRAMS/drive_chromium.py" \
    /usr/lib/chromium/chromium --headless --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --disable-pings \
    --disable-breakpad --media-router=0 --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND' \
    --log-level=3 --user-data-dir="$PWD/profile" about:blank <<<"file://$PWD/page.html"
  prints '^sum [0-9]+$'
}
