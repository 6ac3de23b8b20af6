package profiled;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.spi.ToolProvider;

/** Runs javac with its arguments for each input line, and answers with its thread's CPU seconds. */
public final class Compiler {
  public static void main(String[] arguments) throws Exception {
    ToolProvider javac = ToolProvider.findFirst("javac").orElseThrow();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    while (input.readLine() != null) {
      long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
      if (javac.run(System.err, System.err, arguments) != 0) System.exit(1);
      long end = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
      System.out.println((end - start) / 1e9);
    }
  }
}
