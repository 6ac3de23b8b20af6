#!/bin/bash
# shellcheck source=tests/clean_root/job.sh
. /check/job.sh

mkdir '/opt/any folder'
tar xf /check/*.tar.gz -C '/opt/any folder' --strip-components=1
PATH="/opt/any folder/bin:$PATH"

say "A native process, with no package installed"
tailfin doctor
record_native
wait_until has_samples "$pid" execute_command
kill_and_report "$pid" execute_command
job_on_crash

printf '#!/bin/sh\nexit 101\n' | install /dev/stdin /usr/sbin/policy-rc.d
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends default-jre-headless \
  redis-server >/dev/null 2>&1
job_on_redis
job_on_jvm
tailfin daemon stop
