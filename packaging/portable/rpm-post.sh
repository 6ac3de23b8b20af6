# shellcheck shell=sh
# rpm gives the number of versions that are installed, which is 1 unless this is an upgrade.
/sbin/ldconfig
[ "$1" != 1 ] || systemctl enable tailfind.service >/dev/null 2>&1 || true
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  if [ "$1" = 1 ]; then
    systemctl start tailfind.service || true
  else
    systemctl try-restart tailfind.service || true
  fi
fi
