package events;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** Many classes, a heartbeat, and loaders that are thrown away. */
final class Crowd extends ClassLoader {
  private static final List<Class<?>> CLASSES = new ArrayList<>();
  private static final AtomicLong LONGEST_GAP = new AtomicLong();

  private Crowd() {}

  /** Each class is initialized, and one in ten has a call of commit() on something else. */
  static void load(int count) throws IOException, ClassNotFoundException {
    Crowd loader = null;
    for (int index = 0; index < count; index++) {
      if (index % 1000 == 0) loader = new Crowd();
      String name = "crowd/Member" + index;
      byte[] bytes = classFile(name, index % 10 == 0 ? "commit" : "run");
      Class<?> member = loader.defineClass(null, bytes, 0, bytes.length);
      CLASSES.add(Class.forName(member.getName(), true, loader));
    }
  }

  // class NAME { void METHOD() { this.METHOD(); } }
  private static byte[] classFile(String name, String method) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    DataOutputStream out = new DataOutputStream(bytes);
    shorts(out, 0xcafe, 0xbabe, 0, 52, 10);
    for (String text : new String[] {name, "java/lang/Object", method, "()V", "Code"}) {
      out.write(1);
      out.writeUTF(text);
    }
    out.write(new byte[] {7, 0, 1, 7, 0, 2, 12, 0, 3, 0, 4, 10, 0, 6, 0, 8});
    shorts(out, 0x20, 6, 7, 0, 0, 1); // The class, with one method.
    shorts(out, 0, 3, 4, 1, 5, 0, 17, 1, 1, 0, 5); // That method, up to its code.
    out.write(new byte[] {42, (byte) 182, 0, 9, (byte) 177});
    shorts(out, 0, 0, 0);
    return bytes.toByteArray();
  }

  private static void shorts(DataOutputStream out, int... numbers) throws IOException {
    for (int number : numbers) out.writeShort(number);
  }

  static void startHeartbeat() {
    Runnable beat =
        () -> {
          for (long last = System.nanoTime(); ; ) {
            LockSupport.parkNanos(1_000_000);
            long now = System.nanoTime();
            LONGEST_GAP.accumulateAndGet(now - last, Math::max);
            last = now;
          }
        };
    Thread thread = new Thread(beat, "heartbeat");
    thread.setDaemon(true);
    thread.start();
  }

  /** In milliseconds, since the last call. */
  static double takeLongestGap() {
    return LONGEST_GAP.getAndSet(0) / 1e6;
  }

  /** Commits an event from each of some copies of this program; gives how many stay loaded. */
  static long reload(int copies) throws Exception {
    URL[] path = {Crowd.class.getProtectionDomain().getCodeSource().getLocation()};
    List<WeakReference<ClassLoader>> loaders = new ArrayList<>();
    for (int index = 0; index < copies; index++) {
      loaders.add(commitInCopy(path, index));
      System.gc();
    }
    return loaders.stream().filter(loader -> loader.get() != null).count();
  }

  private static WeakReference<ClassLoader> commitInCopy(URL[] path, long index) throws Exception {
    try (URLClassLoader loader = new URLClassLoader(path, null)) {
      Method request =
          loader.loadClass("events.Traffic").getDeclaredMethod("request", long.class);
      request.setAccessible(true);
      request.invoke(null, index);
      return new WeakReference<>(loader);
    }
  }
}
