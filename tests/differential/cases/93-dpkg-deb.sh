# shellcheck shell=bash
# dpkg-deb, which forks tar and a compressor with threads, and must build the same bytes each time.

prepare() {
  mkdir -p package/DEBIAN
  seq 400000 >package/numbers
  printf '%s\n' 'Package: numbers' 'Version: 1' 'Architecture: all' 'Maintainer: test' \
    'Description: numbers' >package/DEBIAN/control
}

main() {
  busy_under_run dpkg-deb 'liblzma*'
  export SOURCE_DATE_EPOCH=1
  record_script <<<'dpkg-deb --root-owner-group -z2 --build package result/numbers.deb'
  dpkg-deb --contents result/numbers.deb | grep numbers
}
