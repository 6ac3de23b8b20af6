#!/bin/bash
# shellcheck source=tests/clean_root/job.sh
. /check/job.sh

mkdir '/opt/any folder'
tar xf /check/*.tar.gz -C '/opt/any folder' --strip-components=1
PATH="/opt/any folder/bin:$PATH"

say "A native process"
record_native
wait_until has_samples "$pid" execute_command
kill_and_report "$pid" execute_command
tailfin daemon stop
