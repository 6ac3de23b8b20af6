package traced;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.function.Function;
import java.util.stream.Stream;
import tailfin.TraceContext;

/** Each input line names a method of this class and a number for it; the answer is its result. */
public final class Commands {
  private static final CountDownLatch released = new CountDownLatch(1);
  private static final List<Thread> threads = new ArrayList<>();
  private static volatile long sink;

  public static void main(String[] arguments) throws Exception {
    Service.class.getDeclaredMethods();
    System.out.println("ready");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      int number = words.length > 1 ? Integer.parseInt(words[1]) : 0;
      System.out.println(Commands.class.getDeclaredMethod(words[0], int.class).invoke(null, number));
    }
  }

  static void work(int calls) {
    long x = sink;
    for (int call = 0; call < calls; call++) x = Service.work(x);
    sink = x;
  }

  /** Gives the CPU time of one call, in nanoseconds. */
  static double time(int calls) {
    ThreadMXBean clock = ManagementFactory.getThreadMXBean();
    long start = clock.getCurrentThreadCpuTime();
    work(calls);
    return (clock.getCurrentThreadCpuTime() - start) / (double) calls;
  }

  /** Gives the identity of the receiver. */
  static String values(int longText) {
    Service service = new Service();
    service.mix(true, (byte) -2, 'é', (short) 300, 7, Long.MIN_VALUE, 0.1f, 2.5, service);
    Service.echo(null);
    Service.echo("a \"fish\" \0 🐟");
    Service.echo(String.join("", Collections.nCopies(longText, "x")));
    Service.echo(new int[1][]);
    return Integer.toHexString(System.identityHashCode(service));
  }

  static int recover(int times) {
    int recovered = 0;
    for (int time = 0; time < times; time++) recovered += Service.recover();
    return recovered;
  }

  static int construct(int unused) {
    int failures = 0;
    for (String failure : new String[] {"", "prologue", "super", "body"}) {
      try {
        new Service.Derived(failure);
      } catch (RuntimeException planned) {
        failures++;
      }
    }
    return failures;
  }

  static String overflow(int unused) {
    try {
      return "returned " + Service.overflow(0);
    } catch (StackOverflowError planned) {
      return "overflowed";
    }
  }

  static void late(int unused) {
    Service.Late.greet();
  }

  static void nap(int millis) {
    Service.nap(millis);
  }

  static int position(int unused) throws ReflectiveOperationException {
    return Service.position();
  }

  static void hang(int unused) throws InterruptedException {
    CountDownLatch entered = new CountDownLatch(1);
    Thread thread = new Thread(() -> Service.await("stuck", entered, released), "hanger");
    thread.setDaemon(true);
    thread.start();
    threads.add(thread);
    entered.await();
  }

  /** Virtual threads that wait until they are released, and then nap. */
  static void park(int count) throws Exception {
    CountDownLatch entered = new CountDownLatch(count);
    for (int index = 0; index < count; index++) {
      int number = index;
      startVirtual(
          "virtual " + number,
          () -> {
            TraceContext.set(1, 2, number + 1);
            Service.await("virtual " + number, entered, released);
            Service.nap(number % 50);
          });
    }
    entered.await();
  }

  /** Two virtual threads work for a while, and only one of them has a context. */
  static void spin(int millis) throws Exception {
    long end = System.nanoTime() + millis * 1_000_000L;
    startVirtual("anonymous", () -> spinWithoutContext(end));
    startVirtual("request", () -> spinWithContext(end));
  }

  private static void spinWithContext(long end) {
    TraceContext.set(1, 2, 3);
    spinUntil(end);
    TraceContext.clear();
  }

  private static void spinWithoutContext(long end) {
    spinUntil(end);
  }

  private static void spinUntil(long end) {
    while (System.nanoTime() < end) {
      work(100_000);
      Thread.yield();
    }
  }

  static void release(int unused) throws InterruptedException {
    released.countDown();
    for (Thread thread : threads) thread.join();
  }

  static void request(int span) {
    TraceContext.set("0af7651916cd43dd8448eb211c80319c", String.format("%016x", span));
    work(1);
    TraceContext.clear();
    work(1);
  }

  static void database(int readers) throws Exception {
    Database.open(readers);
  }

  /** Gives the number of queries that the readers have made so far. */
  static long insert(int rows) throws Exception {
    return Database.insert(rows);
  }

  // What follows is reflective because these programs are compiled for JDK 8.

  private static void startVirtual(String name, Runnable task) throws Exception {
    Class<?> type = Class.forName("java.lang.Thread$Builder");
    Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
    type.getMethod("name", String.class).invoke(builder, name);
    threads.add((Thread) type.getMethod("start", Runnable.class).invoke(builder, task));
  }

  static int callersBytecodeIndex() throws ReflectiveOperationException {
    Class<?> type = Class.forName("java.lang.StackWalker");
    Function<Stream<?>, Object> caller = frames -> frames.skip(1).findFirst().get();
    Object walker = type.getMethod("getInstance").invoke(null);
    Object frame = type.getMethod("walk", Function.class).invoke(walker, caller);
    Class<?> frameType = Class.forName("java.lang.StackWalker$StackFrame");
    return (Integer) frameType.getMethod("getByteCodeIndex").invoke(frame);
  }
}
