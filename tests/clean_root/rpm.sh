#!/bin/bash
# shellcheck source=tests/clean_root/job.sh
. /check/job.sh

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends rpm >/dev/null 2>&1
# rpm does not know that Debian has glibc.
rpm --install --nodeps /check/*.rpm
[[ $(rpm --query --configfiles tailfin) == /etc/tailfin/daemon.toml ]]
record_native
wait_until has_samples "$pid" execute_command
kill_and_report "$pid" execute_command
tailfin daemon stop
rpm --erase tailfin
[[ -z $(find /etc /usr -name '*tailfin*') ]]
