# shellcheck shell=bash
# GnuPG, which locks memory and forbids core dumps.

main() {
  busy gpg 'gcry_*'
  outside_only
  options=(--homedir "$PWD/keys" --batch --quiet --no-autostart --pinentry-mode loopback
    --no-symkey-cache)
  mkdir -m 700 keys
  seq 400000 >numbers
  record gpg "${options[@]}" --passphrase-file gate --s2k-count 65011712 -o secret \
    --symmetric numbers <<<test
  gpg "${options[@]}" --passphrase test --decrypt secret | cmp - numbers
}
