package shop;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.ThreadMXBean;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Semaphore;
import tailfin.TraceContext;

/** Each input line is a command and a number. shop.cpp has the same ones. */
public final class Shop {
  private static final Semaphore released = new Semaphore(0);
  private static final List<Crate> kept = new ArrayList<>();
  private static Thread hanger;
  private static long walks;
  private static volatile long sink;

  static void work() {}

  static void pause() {}

  static void proceed() {}

  static void fail() {
    throw new IllegalStateException("as planned");
  }

  static void block() {
    released.acquireUninterruptibly();
  }

  // It asks for its CPU time rarely, for the reason in cpu_time.hpp.
  static void burn(int millis) {
    if (millis <= 0) return;
    ThreadMXBean clock = ManagementFactory.getThreadMXBean();
    long end = clock.getCurrentThreadCpuTime() + millis * 1_000_000L;
    for (long left; (left = end - clock.getCurrentThreadCpuTime()) > 0; ) {
      for (long until = System.nanoTime() + left; System.nanoTime() < until; ) {
        for (int step = 0; step < 1000; step++) sink++;
      }
    }
  }

  static void serve(int millis) {
    work();
    if (millis < 0) block();
    burn(millis);
  }

  static void left(long path, int depth) {
    turn(path, depth);
  }

  static void right(long path, int depth) {
    turn(path, depth);
  }

  static void turn(long path, int depth) {
    if (depth == 0) {
      work();
    } else if (path % 2 == 0) {
      left(path / 2, depth - 1);
    } else {
      right(path / 2, depth - 1);
    }
  }

  private static final class Crate {
    final byte[] bytes = new byte[1024];
  }

  private static void request(long span, int millis) {
    TraceContext.set(0, 0xa0 + span, span);
    serve(millis);
    TraceContext.clear();
  }

  private static void repeat(int calls) {
    while (calls-- > 0) work();
  }

  private static Thread start(String name, Runnable task) {
    Thread thread = new Thread(task, name);
    thread.setDaemon(true);
    thread.start();
    return thread;
  }

  private static Object obey(String command, int number) throws InterruptedException {
    switch (command) {
      case "work": // That many calls.
        repeat(number);
        break;
      case "aside": // The same on another thread.
        start("helper", () -> repeat(number)).join();
        break;
      case "pause":
        pause();
        break;
      case "proceed":
        proceed();
        break;
      case "fail":
        try {
          fail();
        } catch (IllegalStateException planned) {
          break;
        }
        throw new AssertionError();
      case "burn": // Milliseconds of CPU time.
        burn(number);
        break;
      case "request": // With that span id.
        request(number, 30);
        break;
      case "grow": // Mebibytes.
        for (int crate = 0; crate < number * 1024; crate++) {
          kept.add(new Crate());
          Arrays.fill(kept.get(kept.size() - 1).bytes, (byte) 1);
        }
        break;
      case "wander": // That many calls, each with a stack that none has had.
        for (int walk = 0; walk < number; walk++) turn(walks++, 24);
        break;
      case "hang": // Another thread serves a request, and blocks in it.
        hanger = start("hanger", () -> request(9, -1));
        while (!released.hasQueuedThreads()) Thread.sleep(1);
        break;
      case "release":
        released.release();
        hanger.join();
        break;
      case "metaspace": // Gives its bytes.
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
          if (pool.getName().equals("Metaspace")) return pool.getUsage().getUsed();
        }
        throw new AssertionError();
      default:
        throw new IllegalArgumentException(command);
    }
    return "done";
  }

  public static void main(String[] arguments) throws Exception {
    System.out.println("ready");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      System.out.println(obey(words[0], Integer.parseInt(words[1])));
    }
  }
}
