# shellcheck shell=bash
# A listening sshd and a login with a key. Each connection forks into a seccomp sandbox.
# Tags: quick network

# shellcheck source=/dev/null
source "$PROGRAMS/ssh_setup.sh"

main() {
  busy sshd
  # sshd refuses port 0, so the kernel is asked for a port first. The network is the trial's own.
  port=$(perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(LocalAddr => "127.0.0.1")->sockport')
  # With -r a connection does not exec, so `attach` follows it into the sandbox.
  start /usr/sbin/sshd -D -r -f sshd_config -E sshd.log -o "ListenAddress=127.0.0.1:$port" \
    -o "PidFile=$PWD/sshd.pid"
  await test -s sshd.pid
  attach_to
  ssh -F ssh_config -p "$port" 127.0.0.1 "cat $PWD/numbers" >result/numbers
  cmp numbers result/numbers
  kill "$(<sshd.pid)"
  finish
}
