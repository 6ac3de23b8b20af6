package programs;

import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.StampedLock;
import java.util.function.Consumer;

/**
 * Keeps the JVM's runtime busy. Obeys one command a line, and answers each with a number.
 *
 * <pre>
 * monitor MS, array MS, reentrant MS, stamped MS, latch MS
 *                  a thread of that name waits so long for such a thing; gives how long, in ns
 * virtual COUNT    so many virtual threads wait for a monitor
 * garbage MIB      allocates; gives the number of collections so far
 * keep MIB         keeps so much, and collects; gives the heap in use
 * exhaust 0        runs out of memory, and recovers
 * fill 0           fills the heap and answers; at the next line, an empty one, frees it again
 * classes 0        gives the number of classes loaded so far
 * nap MS           sleeps; gives the time at which it began, in ms
 * </pre>
 */
public final class Runtimes {
  private static final class Ledger {}

  private static final List<byte[]> kept = new ArrayList<>();
  private static volatile Object sink;

  public static void main(String[] arguments) throws Exception {
    System.out.println("ready");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      System.out.println(obey(words[0], Integer.parseInt(words[1])));
    }
  }

  private static long obey(String command, int number) throws Exception {
    switch (command) {
      case "monitor":
      case "array":
        Object monitor = command.equals("array") ? new byte[0] : new Ledger();
        return contend(command, number, inside -> withMonitor(monitor, inside));
      case "reentrant":
        ReentrantLock lock = new ReentrantLock();
        return contend(command, number, inside -> withLock(lock, inside));
      case "stamped":
        Lock stamped = new StampedLock().asWriteLock();
        return contend(command, number, inside -> withLock(stamped, inside));
      case "latch":
        CountDownLatch latch = new CountDownLatch(1);
        return latch.await(number, TimeUnit.MILLISECONDS) ? 1 : 0;
      case "virtual":
        return contendVirtually(number);
      case "garbage":
        for (int index = 0; index < number * 1024; index++) sink = new byte[1024];
        return collections();
      case "keep":
        for (int index = 0; index < number * 1024; index++) kept.add(new byte[1024]);
        System.gc();
        return Runtime.getRuntime().totalMemory() - Runtime.getRuntime().freeMemory();
      case "exhaust":
        return exhaust();
      case "fill":
        return fill();
      case "classes":
        return ManagementFactory.getClassLoadingMXBean().getTotalLoadedClassCount();
      default:
        long start = System.currentTimeMillis();
        Thread.sleep(number);
        return start;
    }
  }

  private static void withMonitor(Object monitor, Runnable inside) {
    synchronized (monitor) {
      inside.run();
    }
  }

  private static void withLock(Lock lock, Runnable inside) {
    lock.lock();
    try {
      inside.run();
    } finally {
      lock.unlock();
    }
  }

  private static long contend(String name, int millis, Consumer<Runnable> locked) throws Exception {
    long[] waited = {0};
    Runnable entered = () -> waited[0] += System.nanoTime();
    Thread waiter =
        new Thread(
            () -> {
              waited[0] -= System.nanoTime();
              locked.accept(entered);
            },
            name);
    locked.accept(() -> holdAgainst(millis, waiter));
    waiter.join();
    return waited[0];
  }

  private static long contendVirtually(int count) throws Exception {
    Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
    ThreadFactory factory =
        (ThreadFactory)
            Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
    Object monitor = new Ledger();
    Runnable nothing = () -> {};
    Thread[] waiters = new Thread[count];
    for (int index = 0; index < count; index++) {
      waiters[index] = factory.newThread(() -> withMonitor(monitor, nothing));
    }
    withMonitor(monitor, () -> holdAgainst(30, waiters));
    for (Thread waiter : waiters) waiter.join();
    return count;
  }

  private static void holdAgainst(int millis, Thread... waiters) {
    for (Thread waiter : waiters) {
      waiter.start();
      while (waiter.getState() == Thread.State.RUNNABLE) LockSupport.parkNanos(100_000);
    }
    long end = System.nanoTime() + millis * 1_000_000L;
    while (System.nanoTime() < end) LockSupport.parkNanos(end - System.nanoTime());
  }

  private static long collections() {
    long count = 0;
    for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
      count += collector.getCollectionCount();
    }
    return count;
  }

  private static long fill() throws Exception {
    byte[] answer = {'0', '\n'};
    FileInputStream input = new FileInputStream(FileDescriptor.in);
    FileOutputStream output = new FileOutputStream(FileDescriptor.out);
    // Linking these calls allocates, so it must come first.
    output.write(answer, 0, 0);
    input.read(answer, 0, 0);
    // The first errors leave garbage behind.
    for (int round = 0; round < 8; round++) {
      try {
        while (true) sink = new Object[] {sink};
      } catch (OutOfMemoryError expected) {
        continue;
      }
    }
    output.write(answer, 0, 2);
    input.read(answer, 0, 1);
    sink = null;
    return 1;
  }

  private static long exhaust() {
    try {
      sink = new long[1 << 28];
      return 0;
    } catch (OutOfMemoryError expected) {
      return 1;
    }
  }
}
