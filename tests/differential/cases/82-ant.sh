# shellcheck shell=bash
# Ant, which compiles in its own JVM and forks another. That one has a stack overflow and a shutdown hook.

prepare() {
  cat >Deep.java <<'TEXT'
public class Deep {
  static int descend() { return descend() + 1; }
  public static void main(String[] words) {
    Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook")));
    try { descend(); } catch (StackOverflowError error) { System.out.println(error); }
  }
}
TEXT
  cat >build.xml <<'TEXT'
<project default="all"><target name="all">
  <exec executable="cat"><arg value="gate"/></exec>
  <javac srcdir="." destdir="result" includeantruntime="false"/>
  <java classname="Deep" classpath="result" fork="true" failonerror="true"/>
</target></project>
TEXT
}

main() {
  busy java 'org.apache.tools.ant.*'
  ANT_OPTS=-XX:TieredStopAtLevel=1 record ant
  normalize '/Total time/d'
  prints 'BUILD SUCCESSFUL'
}
