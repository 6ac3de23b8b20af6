# shellcheck shell=bash
# What runs in the virtual machine. See run.sh.
java_home=$(echo /usr/lib/jvm/java-17-*)
export PATH=/opt/tailfin/bin:$java_home/bin:/usr/bin:/usr/sbin:/bin:/sbin:/check/bin PATIENCE=240
mkdir -p /check/bin /home/alice
busybox --install -s /check/bin
printf 'root:x:0:0::/root:/bin/bash\nalice:x:1000:1000::/home/alice:/bin/bash\n' >/etc/passwd
printf 'root:x:0:\nalice:x:1000:\n' >/etc/group
chown alice: /home/alice
echo 2 >/proc/sys/kernel/perf_event_paranoid
echo 0 >/proc/sys/kernel/yama/ptrace_scope
# shellcheck source=tests/clean_root/job.sh
. /check/job.sh

say "$(uname -rm), with pages of $(getconf PAGESIZE) bytes"
if [[ -e /check/command ]]; then
  # shellcheck source=/dev/null
  . /check/command
  exit
fi
tailfin doctor
job_on_crash
job_on_redis
job_on_jvm
cp "$pid.tfin" /check/from-guest.tfin
tailfin daemon stop

say "An out-of-memory kill in a cgroup, under the daemon for the whole host"
pid=
tailfind --system &
wait_until test -d /run/tailfin
echo +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/tight
echo 64M >/sys/fs/cgroup/tight/memory.max
mkfifo go
bash -c 'read -r <go; text=x; while :; do text=$text$text; done' &
pid=$!
echo "$pid" >/sys/fs/cgroup/tight/cgroup.procs
wait_until command tailfin attach "$pid"
echo >go
wait "$pid" || true
command tailfin dump "$pid" -o killed.tfin
command tailfin summary killed.tfin | grep -i 'out.of.memory'
command tailfin daemon stop

say "Recordings from the other side"
for file in /check/from-*.tfin; do
  command tailfin verify "$file"
  command tailfin print "$file" --json | sha256sum >"$file.sum"
done

if [[ -d /check/tests ]]; then
  say "Tests"
  while read -r program filter; do
    "/check/tests/$program" --gtest_brief=1 "--gtest_filter=$filter"
  done </check/tests.txt
fi
