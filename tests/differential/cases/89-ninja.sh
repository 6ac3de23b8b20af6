# shellcheck shell=bash
# Ninja with GCC's precompiled headers, which are mapped at a fixed address.

prepare() {
  printf '#include <map>\n#include <string>\n' >all.hpp
  echo 'int count(std::map<int, std::string>& names) { return names[1].size(); }' >count.cpp
}

main() {
  busy_under_run cc1plus 'toplev::main*'
  record_launcher ninja -f /dev/fd/3 <<'TEXT'
rule compile
  command = g++ -Winvalid-pch $options -c -o $out $in
build all.hpp.gch: compile all.hpp
build result/count.o: compile count.cpp | all.hpp.gch
  options = -include all.hpp
TEXT
  rm all.hpp.gch
  test -s result/count.o
}
