# shellcheck shell=sh
# rpm gives the number of versions that will be left.
[ "$1" != 0 ] || systemctl disable --now tailfind.service >/dev/null 2>&1 || true
