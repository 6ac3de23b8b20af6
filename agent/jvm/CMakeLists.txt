# Only the headers: the agent finds the JVM's functions at run time.
file(GLOB jdk_includes /usr/lib/jvm/*/include)
find_path(TAILFIN_JDK_INCLUDE jvmti.h
  HINTS /usr/lib/jvm/java-17-openjdk-amd64/include $ENV{JAVA_HOME}/include ${jdk_includes}
  DOC "The include folder of JDK 11 or later"
  REQUIRED)

file(GLOB jvm_sources CONFIGURE_DEPENDS *.cpp)
target_sources(tailfin_agent PRIVATE ${jvm_sources})
target_include_directories(tailfin_agent SYSTEM PRIVATE
  ${TAILFIN_JDK_INCLUDE} ${TAILFIN_JDK_INCLUDE}/linux)
