#!/bin/bash
# shellcheck source=tests/clean_root/job.sh
. /check/job.sh
export DEBIAN_FRONTEND=noninteractive
trap 'say "The log of the service"; journalctl --no-pager --output cat --unit tailfind' EXIT

install() { apt-get install -y -qq --no-install-recommends "$@" >/dev/null; }
service_pid() { systemctl show --value --property MainPID tailfind; }
uses_service() { [[ $(tailfin daemon status --json) == *"\"pid\":$(service_pid),"* ]]; }

say "Installing starts the service, with only the dependencies that the package names"
install /check/*.deb
systemd-analyze verify --man=no tailfind.service
systemctl is-enabled tailfind
systemctl is-active tailfind
uses_service

say "A native process"
record_native
wait_until has_samples "$pid" execute_command
kill_and_report "$pid" execute_command

say "A process that is sampled from outside"
"${as_alice[@]}" bash -c 'while :; do :; done' &
pid=$!
wait_until is_named "$pid" bash
tailfin attach "$pid" --outside
wait_until has_samples "$pid" execute_command
kill_and_report "$pid" execute_command

say "A JVM"
install default-jre-headless
record java java -cp /check Spin
wait_until has_samples "$pid" Spin.spin

say "A reload keeps the daemon"
old_daemon=$(service_pid)
echo 'metrics = "/var/lib/tailfin.prom"' >>/etc/tailfin/daemon.toml
systemctl reload tailfind
wait_until test -s /var/lib/tailfin.prom
[[ $(service_pid) == "$old_daemon" ]]

say "A package with the same layout of memory replaces the daemon, and the agent records on"
dpkg-deb --raw-extract /check/*.deb /tmp/newer
sed -i 's/^Version: .*/&+1/' /tmp/newer/DEBIAN/control
dpkg-deb -Znone --build /tmp/newer /tmp/newer.deb
before=$(date -u +%FT%T.%NZ)
install /tmp/newer.deb
[[ $(service_pid) != "$old_daemon" ]]
uses_service
grep -q '^metrics' /etc/tailfin/daemon.toml
has_samples "$pid" Spin.spin --to "$before"
wait_until has_samples "$pid" Spin.spin --from "$(date -u +%FT%T.%NZ)"
kill_and_report "$pid" Spin.spin

say "An upgrade leaves a disabled service alone"
systemctl disable --now tailfind
install --reinstall /tmp/newer.deb
[[ $(systemctl show --value --property UnitFileState tailfind) == disabled && $(service_pid) == 0 ]]
systemctl enable --now tailfind

say "Purging stops the daemon and leaves nothing"
old_daemon=$(service_pid)
apt-get purge -y -qq tailfin >/dev/null
[[ ! -e /proc/$old_daemon ]]
left=$(find /etc /run /usr /var/lib -name '*tailfin*' -not -path '/run/systemd/*')
echo "$left"
[[ -z $left ]]

[[ -d /check/released ]] || { touch /check/passed && exit; }
say "An upgrade from the last release keeps the settings and the recordings"
install /check/released/*.deb
echo 'metrics = "/var/lib/tailfin.prom"' >>/etc/tailfin/daemon.toml
record java java -cp /check Spin
wait_until has_samples "$pid" Spin.spin
old_daemon=$(service_pid)
before=$(date -u +%FT%T.%NZ)
install -o Dpkg::Options::=--force-confold /check/*.deb
[[ $(service_pid) != "$old_daemon" ]]
uses_service
grep -q '^metrics' /etc/tailfin/daemon.toml
has_samples "$pid" Spin.spin --to "$before"
is_outdated() { [[ $(tailfin daemon status --json) == *"\"outdated\":[$1]"* ]]; }
wait_until is_outdated "$pid"
kill "$pid"
record java java -cp /check Spin
wait_until has_samples "$pid" Spin.spin
kill_and_report "$pid" Spin.spin

touch /check/passed
