package programs;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.ref.SoftReference;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

/** Leaks, exceptions and parked virtual threads. An argument is a command, and so is each line. */
public class Troubles {
  interface Limits {
    int MOST = 3;
  }

  static class Base {
    Object other = new Object();
  }

  /** Its interface and its superclass shift the index of its field in a walk of the heap. */
  static class Registry extends Base implements Limits {
    final Map<Integer, Session> sessions = new HashMap<>();
  }

  static class Session {
    final byte[] state = new byte[1000];
  }

  static class Audit {
    static final List<byte[]> HELD = new ArrayList<>();
  }

  static class Refused extends RuntimeException {
    private static final long serialVersionUID = 1;
  }

  static final Registry REGISTRY = new Registry();
  static SoftReference<byte[]> cache;
  static volatile Object sink;

  static byte[] render() {
    return new byte[8192];
  }

  static void scratch() {
    for (int count = 0; count < 8; count++) sink = new int[2048];
  }

  static void leak(long bytes) throws Exception {
    for (long count = 0; count < bytes / 8192; count++) {
      Audit.HELD.add(render());
      scratch();
      if (count % 8 == 0) Thread.sleep(1);
    }
  }

  static void validate() {
    throw new Refused();
  }

  static void nested(int depth, Runnable wait) {
    if (depth == 0) wait.run();
    else nested(depth - 1, wait);
  }

  static void parkVirtualThreads() throws Exception {
    Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
    Class<?> type = Class.forName("java.lang.Thread$Builder");
    Method start = type.getMethod("start", Runnable.class);
    ReentrantLock lock = new ReentrantLock();
    lock.lock();
    type.getMethod("name", String.class).invoke(builder, "locker");
    Thread locker = (Thread) start.invoke(builder, (Runnable) () -> nested(3, lock::lock));
    ExecutorService pool =
        (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
    sink = pool;
    List<Thread> all = java.util.Collections.synchronizedList(new ArrayList<>());
    CountDownLatch begun = new CountDownLatch(500);
    for (int count = 0; count < 500; count++) {
      pool.submit(
          () -> {
            all.add(Thread.currentThread());
            begun.countDown();
            Thread.sleep(3_600_000);
            return null;
          });
    }
    begun.await();
    all.add(locker);
    for (Thread thread : all) {
      while (!thread.getState().name().endsWith("WAITING")) Thread.yield();
    }
  }

  static void obey(String command) throws Exception {
    if (command.equals("leak")) leak(Long.MAX_VALUE);
    if (command.equals("grow")) leak(Runtime.getRuntime().maxMemory() * 3 / 4);
    if (command.equals("churn")) for (int count = 0; count < 20_000; count++) scratch();
    if (command.equals("release")) Audit.HELD.clear();
    if (command.equals("collect")) System.gc();
    if (command.equals("virtual")) parkVirtualThreads();
    if (command.equals("sessions")) {
      for (int id = 0; id < 20_000; id++) REGISTRY.sessions.put(id, new Session());
      cache = new SoftReference<>(new byte[10 << 20]);
    }
    for (int count = 0; command.equals("throw") && count < 200_000; count++) {
      try {
        validate();
      } catch (Refused e) {
        sink = e;
      }
    }
  }

  public static void main(String[] args) throws Exception {
    for (String command : args) obey(command);
    System.out.println("ready");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; System.out.println("done")) obey(line);
  }
}
