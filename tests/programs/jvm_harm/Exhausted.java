package harm;

import java.io.InputStream;
import java.util.ArrayList;
import java.util.List;

/** After a line of input, runs out of each thing that the JVM reports to agents, and recovers. */
public final class Exhausted {
  private static Object sink;

  private interface Attempt {
    void run() throws Exception;
  }

  private static void survive(String what, Attempt attempt) throws Exception {
    try {
      attempt.run();
    } catch (OutOfMemoryError expected) {
      System.out.println(what);
    }
  }

  private static void fillMetaspace() throws Exception {
    byte[] bytes;
    try (InputStream file = Exhausted.class.getResourceAsStream("Archived.class")) {
      bytes = file.readAllBytes();
    }
    List<Class<?>> kept = new ArrayList<>();
    while (true) {
      kept.add(
          new ClassLoader(null) {
            Class<?> define() {
              return defineClass(null, bytes, 0, bytes.length);
            }
          }.define());
    }
  }

  public static void main(String[] arguments) throws Exception {
    System.out.println("ready");
    System.in.read();
    survive("heap", () -> sink = new long[1 << 28]);
    survive("array", () -> sink = new byte[Integer.MAX_VALUE]);
    // No address space has room for this stack.
    survive("thread", () -> new Thread(null, null, "huge", 1L << 50).start());
    survive("metaspace", Exhausted::fillMetaspace);
    System.in.readAllBytes();
  }
}
