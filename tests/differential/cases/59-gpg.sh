# shellcheck shell=bash
# GnuPG, which locks memory and forbids core dumps.

main() {
  busy gpg
  outside_only
  options=(--homedir "$PWD/keys" --batch --quiet --no-autostart --pinentry-mode loopback
    --passphrase test --no-symkey-cache)
  mkdir -m 700 keys
  record gpg "${options[@]}" --s2k-count 65011712 -o secret --symmetric gate < <(seq 400000)
  gpg "${options[@]}" --decrypt secret | cmp - <(seq 400000)
}
