package programs;

import com.sun.management.ThreadMXBean;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/** Allocates, leaks and waits for locks on request: a command a line, and an answer to each. */
public final class Memory {
  private static final int CHURN = 256 << 20;
  private static final int KEPT = 1 << 15;
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();
  private static final List<Object> kept = new ArrayList<>(2 * KEPT);
  private static volatile Object sink;

  static final class Order {
    long id;
    long customer;
    long price;
    long time;
  }

  private static void smallObjects() {
    for (int total = 0; total < CHURN; total += 48) sink = new Order();
  }

  private static void mediumArrays() {
    for (int total = 0; total < CHURN; total += 8000) sink = new long[1000];
  }

  private static void largeArrays() {
    for (int total = 0; total < CHURN; total += 1 << 20) sink = new byte[1 << 20];
  }

  private static void keepALittle() {
    for (int count = 0; count < KEPT; count++) kept.add(new Order());
  }

  private static void keepLarge() {
    for (int count = 0; count < 3; count++) kept.add(new byte[3 << 20]);
  }

  private static void plantedLeak() {
    for (int count = 0; count < KEPT; count++) kept.add(new int[250]);
  }

  private static void dropLater() {
    List<Object> held = new ArrayList<>();
    for (int count = 0; count < KEPT; count++) held.add(new byte[1500]);
    System.gc();
    sink = held;
    sink = null;
  }

  private static void leakForEver() {
    for (; ; ) kept.add(new short[500]);
  }

  private static void takeMonitor(Order order) {
    synchronized (order) {
      order.id++;
    }
  }

  private static void takeLock(ReentrantLock lock) {
    lock.lock();
    lock.unlock();
  }

  private static Thread makeWait(Runnable waiter, Thread.State state) throws InterruptedException {
    Thread thread = new Thread(waiter);
    thread.start();
    while (thread.getState() != state) Thread.sleep(1);
    Thread.sleep(30);
    return thread;
  }

  private static void contend() throws InterruptedException {
    Order order = new Order();
    Thread waiter;
    synchronized (order) {
      waiter = makeWait(() -> takeMonitor(order), Thread.State.BLOCKED);
    }
    waiter.join();
    ReentrantLock lock = new ReentrantLock();
    lock.lock();
    waiter = makeWait(() -> takeLock(lock), Thread.State.WAITING);
    lock.unlock();
    waiter.join();
    LockSupport.parkNanos(kept, 50_000_000);
  }

  /** By the JVM's own exact count. */
  @SuppressWarnings("deprecation")
  private static long bytesOf(Runnable work) {
    long thread = Thread.currentThread().getId();
    long before = THREADS.getThreadAllocatedBytes(thread);
    work.run();
    return THREADS.getThreadAllocatedBytes(thread) - before;
  }

  private static String answer(String command) throws InterruptedException {
    switch (command) {
      case "churn":
        return bytesOf(Memory::smallObjects)
            + " "
            + bytesOf(Memory::mediumArrays)
            + " "
            + bytesOf(Memory::largeArrays);
      case "leak":
        keepALittle();
        keepLarge();
        long leaked = bytesOf(Memory::plantedLeak);
        dropLater();
        System.gc();
        return Long.toString(leaked);
      case "contend":
        contend();
        return "ok";
      case "exhaust":
        leakForEver();
        return "";
      default:
        throw new IllegalArgumentException(command);
    }
  }

  public static void main(String[] arguments) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
    System.out.println("ready");
    for (String line; (line = input.readLine()) != null; ) System.out.println(answer(line));
  }
}
