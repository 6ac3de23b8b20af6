# shellcheck shell=bash
# shellcheck disable=SC2154 # tools/check-skips.sh sets `build` and `java`.
# shellcheck disable=SC2016 # Conditions are expanded when they are tried.
# The skips that tools/check-skips.sh accepts. Each line is
#
#   expect 'TEST: REASON' 'CONDITION'
#
# The first is a shell pattern for the test's name and what it gave to GTEST_SKIP. The second is a
# command that succeeds where that skip is right. It asks the machine and never Tailfin, so that a
# fault in Tailfin cannot turn a test off.

is_root() { [[ $EUID == 0 ]]; }
may_change_user() { setpriv --reuid=65534 --regid=65534 --clear-groups true; }
may_attach() { is_root || ! grep -qv '^0' /proc/sys/kernel/yama/ptrace_scope; }
has_mount_namespaces() { unshare --mount true || unshare --user --map-current-user --mount true; }
has_user_namespaces() { unshare -Urmpfn --mount-proc true; }
has_perf_events() { perf stat -e cpu-clock:u true; }
# The inode of the first pid namespace is a constant of the kernel.
may_sample_processors() {
  is_root && [[ $(readlink /proc/self/ns/pid) == 'pid:[4026531836]' ]] && perf stat -a -e cpu-clock true
}
jdk_is_before() {
  local version
  version=$("$java" -version 2>&1 | sed -nE 's/.* version "(1\.)?([0-9]+).*/\2/p')
  ((version < $1))
}
own_memory_cgroup() {
  sed -nE 's|^[0-9]+:memory:|/sys/fs/cgroup/memory|p' /proc/self/cgroup | grep . ||
    sed -n 's|^0::|/sys/fs/cgroup|p' /proc/self/cgroup
}
gives_memory_controller() {
  local group
  group=$(own_memory_cgroup)
  [[ -e $group/memory.limit_in_bytes ]] || grep -qw memory "$group/cgroup.subtree_control"
}
may_make_cgroup() { [[ -w $(own_memory_cgroup) ]] && gives_memory_controller; }
may_limit_cpu_time() {
  local group
  group=$(sed -nE 's|^[0-9]+:(cpu(,cpuacct)?):|/sys/fs/cgroup/\1|p' /proc/self/cgroup | grep . ||
    sed -n 's|^0::|/sys/fs/cgroup|p' /proc/self/cgroup)
  [[ -w $group ]] && { [[ -e $group/cpu.cfs_quota_us ]] || grep -qw cpu "$group/cgroup.subtree_control"; }
}
dumps_core_in_place() {
  [[ $(ulimit -Hc) == unlimited ]] && ! grep -q '^[|/]' /proc/sys/kernel/core_pattern
}
glibc_is_after() { dpkg --compare-versions "$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)" gt "$1"; }
has_public_recordings() { [[ -d ${TAILFIN_TEST_RECORDINGS:-../shared/recordings} ]]; }
has_perfetto_schema() { [[ -n ${TAILFIN_TEST_PERFETTO_PROTO:-} ]]; }
is_sanitized() { grep -q '^TAILFIN_SANITIZE:STRING=.' "$build/CMakeCache.txt"; }
may_write_build() { [[ -w $build ]]; }
others_may_run_java() { setpriv --reuid=65534 --regid=65534 --clear-groups test -x "$java"; }
has_collector() { "$java" "-XX:+Use$1GC" -version; }

# What is not part of the project.
expect '*: there is no folder of public recordings*' '! has_public_recordings'
expect '*: TAILFIN_TEST_PERFETTO_PROTO names no *' '! has_perfetto_schema'
expect '*: TAILFIN_TEST_JMC is not set' '! printenv TAILFIN_TEST_JMC'
expect '*: TAILFIN_TEST_JFR_CONVERTER is not set' '! printenv TAILFIN_TEST_JFR_CONVERTER'
expect 'BuildTheLastRelease: *' '! tools/build-released.sh --check'
expect '*: the last release has not been built*' '! tools/build-released.sh --check'

# The build.
expect "*: a sanitizer's own instructions outnumber ours" 'is_sanitized'
expect '*: CPack writes to the build folder' '! may_write_build'
expect '*: the floor is that of a build on Debian 12*' 'glibc_is_after 2.36'

# The user.
expect '*: only root can mount FUSE*' '! { may_change_user && test -w /dev/fuse && unshare --mount true; }'
expect '*: only root can*' '! may_change_user'
expect "*: the other test is an ordinary user's" '! is_root'
expect '*ByAnOrdinaryUser*: Yama forbids it' 'grep -qv ^0 /proc/sys/kernel/yama/ptrace_scope'
expect '*: Yama forbids *' '! may_attach'
expect '*: the JDK is in a private folder' '! others_may_run_java'
expect '*: a pid cannot be chosen here' '! unshare --pid --fork true'

# The kernel.
expect '*: no mount namespace' '! has_mount_namespaces'
expect '*: this machine gives no mount namespace' '! has_mount_namespaces'
expect '*: no mount namespaces' '! unshare --mount true'
expect '*: this user cannot make a pid namespace' '! { unshare -mpf --mount-proc true || has_user_namespaces; }'
expect '*: this user cannot make a cgroup of version 2' \
  '! test -w "$(findmnt -nt cgroup2 -o TARGET | head -n 1)$(sed -n s/^0:://p /proc/self/cgroup)"'
expect '*: no user namespaces' '! has_user_namespaces'
expect '*: this user cannot make namespaces, or trace *' '! { is_root && has_user_namespaces; }'
expect '*: this user cannot make a cgroup' '! may_make_cgroup'
expect '*: a new cgroup has no memory controller here' '! gives_memory_controller'
expect "*: this user cannot limit a cgroup's CPU time" '! may_limit_cpu_time'
expect '*: perf events are denied' '! has_perf_events'
expect '*: perf cannot record here' '! has_perf_events'
expect '*: the daemon may not sample whole processors here' '! may_sample_processors'
expect "*: it takes root, in the host's pid namespace" '! may_sample_processors'
expect '*: the kernel runs no 32-bit code' '! test -e /proc/sys/abi/vsyscall32'
expect '*: this machine puts no core dump in the working folder' '! dumps_core_in_place'
expect "*: this machine's clock source is not the TSC" \
  '! grep -qx tsc /sys/devices/system/clocksource/clocksource0/current_clocksource'

# The JDK.
expect '*/Shenandoah*: this JDK lacks the collector' '! has_collector Shenandoah'
expect '*/Z*: this JDK lacks the collector' '! has_collector Z'
expect '*: *need JDK 11' 'jdk_is_before 11'
expect '*: *needs JDK 11' 'jdk_is_before 11'
expect '*: *JDK 8 *' 'jdk_is_before 11'
expect '*: the JVM cannot sample its heap' 'jdk_is_before 11'
expect '*: this JDK writes no types until it finishes a chunk' 'jdk_is_before 14'
expect '*: --jdk-events needs JDK 17' 'jdk_is_before 17'
expect '*: its JFR has no allocation samples' 'jdk_is_before 17'
expect '*: the agent reads each event through JNI' 'jdk_is_before 17'
expect '*: the JVM does not log what it discards' 'jdk_is_before 17'
expect '*: the JVM is too old' 'jdk_is_before 17'
expect '*: this JDK lacks most kinds of archive' 'jdk_is_before 17'
expect '*: ZGC is experimental' 'jdk_is_before 17'
expect '*: this JDK has no such option' 'jdk_is_before 17'
expect 'JvmArchive.Automatic: this JDK has no such option' 'jdk_is_before 19'
expect '*: *virtual threads*' 'jdk_is_before 21'
expect '*: this JDK has no AOT cache' 'jdk_is_before 24'
