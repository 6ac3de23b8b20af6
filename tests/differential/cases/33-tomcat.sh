# shellcheck shell=bash
# Tomcat on port 0 of loopback, with no shutdown port. It compiles and serves a JSP.
# Tags: network

prepare() {
  mkdir -p conf webapps/ROOT temp
  cat >conf/server.xml <<'TEXT'
<Server port="-1"><Service name="main">
  <Connector address="127.0.0.1" port="0"/>
  <Engine name="main" defaultHost="localhost"><Host name="localhost" appBase="webapps"/></Engine>
</Service></Server>
TEXT
  cat >conf/web.xml <<'TEXT'
<web-app xmlns="https://jakarta.ee/xml/ns/jakartaee" version="6.0" metadata-complete="true">
  <servlet>
    <servlet-name>jsp</servlet-name>
    <servlet-class>org.apache.jasper.servlet.JspServlet</servlet-class>
  </servlet>
  <servlet-mapping><servlet-name>jsp</servlet-name><url-pattern>*.jsp</url-pattern></servlet-mapping>
</web-app>
TEXT
  cat >conf/catalina.properties <<'TEXT'
common.loader=/usr/share/tomcat10/lib/*.jar
tomcat.util.scan.StandardJarScanFilter.jarsToSkip=*.jar
TEXT
  cat >conf/logging.properties <<'TEXT'
handlers=java.util.logging.ConsoleHandler
java.util.logging.SimpleFormatter.format=%4$s %5$s%6$s%n
TEXT
  echo 'sum <%= java.util.stream.LongStream.range(0, 1000000).sum() %>' >webapps/ROOT/sum.jsp
}

main() {
  busy java 'org.*'
  export CATALINA_BASE=$PWD CATALINA_OPTS=-XX:TieredStopAtLevel=1
  start /usr/share/tomcat10/bin/catalina.sh run
  await grep -q 'Server startup' result/stderr
  port=$(sed -n 's/.*Starting ProtocolHandler.*auto-1-\([0-9]*\).*/\1/p' result/stderr)
  attach_to
  curl -fsS "http://127.0.0.1:${port:?}/sum.jsp" | grep 'sum 499999500000'
  # shellcheck disable=SC2154 # `start` sets it.
  kill "$started"
  # shellcheck disable=SC2034 # `finish` reads it.
  expected_status=143
  finish
  normalize 's/auto-1-[0-9]+/auto-1-PORT/; s/\[[0-9,]+\] (ms|milliseconds)/[N] \1/'
}
