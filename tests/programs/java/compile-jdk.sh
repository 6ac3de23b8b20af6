#!/bin/bash
# Usage: compile-jdk.sh FOLDER [MODULE...]
#
# A real workload: javac compiles modules of the JDK from their sources, which are unpacked into
# FOLDER once. java.xml takes seconds; the default modules take about a minute on two cores.
# The script becomes javac, so its pid is the one to attach to.
#
#   JAVA_HOME       the JDK whose javac runs; Debian's 17, or its default one
#   JAVAC_OPTIONS   more options for javac, such as -J-agentpath:...
#   UNPACK_ONLY=1   stops before compiling
set -euo pipefail

debian_jdk=/usr/lib/jvm/java-17-openjdk-amd64
[[ -d $debian_jdk ]] || debian_jdk=/usr/lib/jvm/default-java
jdk=${JAVA_HOME:-$debian_jdk}
folder=${1:?name a folder to work in}
shift
modules=("$@")
if ((${#modules[@]} == 0)); then
  modules=(java.base java.desktop java.xml java.management java.naming java.sql jdk.compiler
    jdk.javadoc jdk.hotspot.agent jdk.localedata)
fi

mkdir -p "$folder/classes" "$folder/sources"
cd "$folder"
options=(-d classes -nowarn -Xlint:none -XDsuppressNotes -XDignore.symbol.file -proc:none
  -encoding UTF-8)
for module in "${modules[@]}"; do
  if [[ -d $jdk/jre ]]; then
    # JDK 8 has no modules, and cannot read later sources; its own XML code stands in.
    [[ -d sources/$module ]] || unzip -q "$jdk/src.zip" 'com/sun/org/apache/*' -d "sources/$module"
  else
    [[ -d sources/$module ]] ||
      unzip -q "$debian_jdk/lib/src.zip" "$module/*" -x '*/module-info.java' -d sources
    options+=(--patch-module "$module=sources/$module")
  fi
done
[[ -d $jdk/jre ]] || options+=(--module-source-path sources)
find "${modules[@]/#/sources/}" -name '*.java' | sort >files.txt

[[ -z ${UNPACK_ONLY:-} ]] || exit 0
read -ra more <<<"${JAVAC_OPTIONS:-}"
exec "$jdk/bin/javac" "${more[@]}" "${options[@]}" @files.txt
