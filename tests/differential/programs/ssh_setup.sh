# shellcheck shell=bash
# What the two cases of sshd share: keys, and settings that read nothing of the machine's own.

prepare() {
  ssh-keygen -q -t ed25519 -N '' -f host_key
  ssh-keygen -q -t ed25519 -N '' -f user_key
  echo "server $(<host_key.pub)" >known_hosts
  seq 600000 >numbers
  cat >sshd_config <<TEXT
HostKey $PWD/host_key
AuthorizedKeysFile $PWD/user_key.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
DisableForwarding yes
SetEnv HOME=$HOME
TEXT
  cat >ssh_config <<TEXT
User $(id -un)
IdentityFile $PWD/user_key
IdentitiesOnly yes
IdentityAgent none
HostKeyAlias server
UserKnownHostsFile $PWD/known_hosts
GlobalKnownHostsFile /dev/null
BatchMode yes
Compression yes
KexAlgorithms curve25519-sha256
TEXT
}

# As root, sshd confines the first stage of a login to this folder. The trial has its own /run.
[[ $EUID != 0 ]] || mkdir /run/sshd
