# shellcheck shell=bash
# Maven, offline, compiling with the plugins of Debian's repository.
# Tags: network

prepare() {
  mkdir -p src/main/java
  echo 'class Hello { Runnable greet = () -> System.out.println("hello"); }' >src/main/java/Hello.java
  plugins=/usr/share/maven-repo/org/apache/maven/plugins
  version=$(basename "$(printf '%s\n' "$plugins"/maven-compiler-plugin/* | sort -V | tail -n 1)")
  cat >pom.xml <<TEXT
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test</groupId><artifactId>hello</artifactId><version>1</version>
  <properties><project.build.sourceEncoding>UTF-8</project.build.sourceEncoding></properties>
  <build><plugins><plugin>
    <artifactId>maven-compiler-plugin</artifactId><version>$version</version>
    <configuration><release>11</release></configuration>
  </plugin></plugins></build>
</project>
TEXT
}

main() {
  busy java 'org.*'
  # This is what `mvn` runs, but with the gate as the launcher's settings.
  record java -XX:TieredStopAtLevel=1 "-Duser.home=$HOME" -cp '/usr/share/maven/boot/*' \
    -Dclassworlds.conf=gate -Dmaven.home=/usr/share/maven \
    "-Dmaven.multiModuleProjectDirectory=$PWD" org.codehaus.plexus.classworlds.launcher.Launcher \
    --offline --batch-mode -Dmaven.repo.local=/usr/share/maven-repo \
    org.apache.maven.plugins:maven-compiler-plugin:compile </usr/share/maven/bin/m2.conf
  cp target/classes/Hello.class result
  normalize '/Total time|Finished at/d'
  prints 'BUILD SUCCESS'
}
