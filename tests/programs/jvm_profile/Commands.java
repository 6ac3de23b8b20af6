package profiled;

import java.io.BufferedReader;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.lang.ref.WeakReference;
import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/** Each input line names a method of this class and a number for it; the answer is its result. */
public final class Commands {
  public static void main(String[] arguments) throws Exception {
    Class.forName("profiled.Known");
    System.out.println("ready");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      int number = words.length > 1 ? Integer.parseInt(words[1]) : 0;
      System.out.println(Commands.class.getDeclaredMethod(words[0], int.class).invoke(null, number));
    }
  }

  static long rounds(int rounds) {
    long sum = 0;
    for (int round = 0; round < rounds; round++) sum += Known.round();
    return sum;
  }

  /** Four threads share the rounds. */
  static long together(int rounds) throws InterruptedException {
    AtomicLong sum = new AtomicLong();
    List<Thread> threads = new ArrayList<>();
    while (threads.size() < 4) threads.add(new Thread(() -> sum.addAndGet(rounds(rounds / 4))));
    for (Thread thread : threads) thread.start();
    for (Thread thread : threads) thread.join();
    return sum.get();
  }

  static long alternate(int turns) {
    return Known.alternate(turns);
  }

  /** Shows a site 200 classes once each, and only then a frequent one. */
  static int crowd(int times) {
    for (int depth = 1; depth <= 200; depth++) {
      Known.name(Array.newInstance(int.class, new int[depth]));
    }
    for (int time = 0; time < times; time++) Known.name("frequent");
    return times;
  }

  /** Gives whether a class that ran under probes, and was seen at a site, can be collected. */
  static boolean unload(int unused) throws Exception {
    WeakReference<Class<?>> guest = visit();
    for (int attempt = 0; attempt < 10 && guest.get() != null; attempt++) System.gc();
    return guest.get() == null;
  }

  private static WeakReference<Class<?>> visit() throws Exception {
    byte[] bytes;
    try (InputStream file = Commands.class.getResourceAsStream("Commands$Guest.class")) {
      bytes = file.readAllBytes();
    }
    Class<?> guest =
        new ClassLoader(null) {
          Class<?> define() {
            return defineClass(null, bytes, 0, bytes.length);
          }
        }.define();
    Known.name(guest.getConstructor().newInstance());
    return new WeakReference<>(guest);
  }

  public static final class Guest {
    @Override
    public String toString() {
      return "guest";
    }
  }
}
