# shellcheck shell=bash
# git, with its tree of short children and the threads that pack.

prepare() {
  for i in $(seq 30); do seq "$i" 60000 >"numbers-$i"; done
}

main() {
  busy_under_run git
  export GIT_CONFIG_NOSYSTEM=1 GIT_{AUTHOR,COMMITTER}_{NAME=test,EMAIL=test@invalid}
  export GIT_{AUTHOR,COMMITTER}_DATE=2020-01-01T00:00:00Z
  record_script <<'TEXT'
git init -q -b main first
cp numbers-* first
git -C first add .
git -C first commit -q -m Numbers
git -C first -c pack.threads=2 gc -q
git clone -q --no-local first second
git -C second grep -c 59999 numbers-1
git -C second log --format='%H %s'
TEXT
  prints ' Numbers$'
}
