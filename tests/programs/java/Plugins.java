package programs;

import java.io.DataInputStream;
import java.io.InputStream;
import java.lang.ref.WeakReference;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;

/** Runs classes in loaders that are thrown away, so that later ones reuse their memory. */
final class Plugins {
  private static final String TEMPLATE = "Plugin0000";
  private static final int CPU_MILLIS = Integer.getInteger("plugin.millis", 12);

  private static final class Loader extends ClassLoader {
    Class<?> define(byte[] bytes) {
      return defineClass(null, bytes, 0, bytes.length);
    }
  }

  /** Each plug-in runs on a thread with its own name. Gives the number of loaders still alive. */
  static int churn(int count) throws Exception {
    List<WeakReference<Loader>> loaders = new ArrayList<>();
    for (int number = 1; number <= count; number++) {
      loaders.add(runOne(String.format("Plugin%04d", number)));
      if (number % 4 == 0) System.gc();
    }
    for (int tries = 0; tries < 20 && !loaders.isEmpty(); tries++) {
      System.gc();
      loaders.removeIf(loader -> loader.get() == null);
    }
    return loaders.size();
  }

  /** The same without end. It prints the number of each plug-in that has run. */
  static int churnForever() throws Exception {
    for (int number = 1; ; number++) {
      runOne(String.format("Plugin%04d", number));
      System.out.println(number);
      if (number % 4 == 0) System.gc();
    }
  }

  private static WeakReference<Loader> runOne(String name) throws Exception {
    Loader loader = new Loader();
    Class<?> plugin = loader.define(renamed(name));
    Workloads.run(name, CPU_MILLIS, (Runnable) plugin.getConstructor().newInstance());
    return new WeakReference<>(loader);
  }

  private static byte[] renamed(String name) throws Exception {
    try (InputStream file = Plugins.class.getResourceAsStream(TEMPLATE + ".class")) {
      byte[] bytes = new byte[file.available()];
      new DataInputStream(file).readFully(bytes);
      String text = new String(bytes, StandardCharsets.ISO_8859_1);
      return text.replace(TEMPLATE, name).getBytes(StandardCharsets.ISO_8859_1);
    }
  }
}
