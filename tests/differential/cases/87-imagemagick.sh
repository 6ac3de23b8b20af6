# shellcheck shell=bash
# ImageMagick, with OpenMP, modules that it loads late, and handlers that chain to the ones it found.

main() {
  busy convert ConvertImageCommand
  record convert pgm:gate -resize '900x900!' -blur 0x6 -strip result/image.png <<<'P2 2 2 9 0 3 6 9'
  test -s result/image.png
}
