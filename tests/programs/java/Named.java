package programs;

import com.sun.management.ThreadMXBean;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.AbstractQueuedSynchronizer;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Does work that must be put down to the right thread and method. Obeys one command a line, and
 * answers each with numbers.
 *
 * <pre>
 * rename    a thread renames itself, and is then renamed by another
 * virtual   a virtual thread computes, allocates and waits; gives its id
 * crowd     a million virtual threads come and go
 * mix       allocates large arrays among small ones; gives the bytes of each kind
 * short     many short threads allocate a little each; gives the bytes
 * early     allocates 1 GiB
 * later     allocates 64 MiB in another method
 * owners    two threads wait for a monitor, whose holder then ends
 * parks     waits for a condition, a latch and a lock
 * retries   a thread parks eight times for 10 ms in one wait for a lock; gives the wait, in ns
 * </pre>
 */
public final class Named {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();
  private static volatile Object sink;
  private static volatile long sum;

  private static final class Account {}

  /** A lock that a woken waiter loses again, until it is opened. */
  private static final class Turnstile extends AbstractQueuedSynchronizer {
    private static final long serialVersionUID = 1;
    volatile boolean isOpen;

    @Override
    protected boolean tryAcquire(int unused) {
      return isOpen;
    }

    @Override
    protected boolean tryRelease(int unused) {
      return true;
    }
  }

  public static void main(String[] arguments) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
    System.out.println("ready");
    for (String line; (line = input.readLine()) != null; ) System.out.println(answer(line));
  }

  private static Object answer(String command) throws Exception {
    switch (command) {
      case "rename":
        return rename();
      case "virtual":
        return workVirtually();
      case "crowd":
        return crowd();
      case "mix":
        return mix();
      case "short":
        return shortThreads();
      case "early":
        for (int count = 0; count < 1 << 14; count++) sink = new byte[64 << 10];
        return 0;
      case "later":
        return later();
      case "owners":
        return owners();
      case "parks":
        return parks();
      case "retries":
        return retries();
      default:
        throw new IllegalArgumentException(command);
    }
  }

  private static void compute() {
    for (int index = 0; index < 10_000_000; index++) sum += index;
  }

  private static void underFirstName() {
    compute();
  }

  private static void underOwnName() {
    compute();
  }

  private static void underGivenName() {
    compute();
  }

  private static Thread start(String name, Runnable work) {
    Thread thread = new Thread(work, name);
    thread.start();
    return thread;
  }

  private static void awaitState(Thread thread, Thread.State state) {
    while (thread.getState() != state) LockSupport.parkNanos(100_000);
  }

  private static void rest(int millis) {
    long end = System.nanoTime() + millis * 1_000_000L;
    while (System.nanoTime() < end) LockSupport.parkNanos(end - System.nanoTime());
  }

  private static int rename() throws InterruptedException {
    ReentrantLock renaming = new ReentrantLock();
    renaming.lock();
    Thread thread =
        start(
            "pool-1",
            () -> {
              underFirstName();
              // The kernel keeps 15 characters of a name, and these two share those.
              Thread.currentThread().setName("indexer of the \u00e4rchive");
              underOwnName();
              renaming.lock();
              underGivenName();
            });
    while (!renaming.hasQueuedThread(thread)) rest(1);
    thread.setName("indexer of the \u6587\u5e93");
    renaming.unlock();
    thread.join();
    return 0;
  }

  private static ThreadFactory virtualThreads() throws ReflectiveOperationException {
    Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
    return (ThreadFactory)
        Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
  }

  private static void serve(Object monitor, ReentrantLock lock) {
    compute();
    for (int count = 0; count < 1 << 10; count++) sink = new long[1 << 10];
    lock.lock();
    lock.unlock();
    synchronized (monitor) {
      sum++;
    }
  }

  @SuppressWarnings("deprecation")
  private static long workVirtually() throws Exception {
    Object monitor = new Account();
    ReentrantLock lock = new ReentrantLock();
    Thread thread = virtualThreads().newThread(() -> serve(monitor, lock));
    thread.setName("request-7");
    synchronized (monitor) {
      lock.lock();
      thread.start();
      awaitState(thread, Thread.State.WAITING);
      rest(30);
      lock.unlock();
      awaitState(thread, Thread.State.BLOCKED);
      rest(30);
    }
    thread.join();
    return thread.getId();
  }

  private static int crowd() throws Exception {
    ThreadFactory factory = virtualThreads();
    for (int round = 0; round < 1000; round++) {
      CountDownLatch ended = new CountDownLatch(1000);
      for (int count = 0; count < 1000; count++) factory.newThread(ended::countDown).start();
      ended.await();
    }
    return 0;
  }

  @SuppressWarnings("deprecation")
  private static long ownBytes() {
    return THREADS.getThreadAllocatedBytes(Thread.currentThread().getId());
  }

  private static void largeArray() {
    sink = new byte[400_000];
  }

  private static void smallArrays() {
    for (int count = 0; count < 400; count++) sink = new byte[984];
  }

  private static String mix() {
    int rounds = 4000;
    for (int round = 0; round < rounds; round++) {
      largeArray();
      smallArrays();
    }
    return rounds * 400_016L + " " + rounds * 400 * 1000L;
  }

  private static void briefWork(int arrays) {
    for (int count = 0; count < arrays; count++) sink = new byte[984];
  }

  private static long shortThreads() throws InterruptedException {
    long bytes = 0;
    for (int count = 0; count < 2000; count++) {
      int arrays = count % 10 == 0 ? 400 : count % 80;
      start("brief", () -> briefWork(arrays)).join();
      bytes += arrays * 1000L;
    }
    return bytes;
  }

  private static long later() {
    long before = ownBytes();
    for (int round = 0; round < 64; round++) {
      for (int count = 0; count < 128; count++) sink = new int[2044];
      rest(5);
    }
    return ownBytes() - before;
  }

  private static int owners() throws InterruptedException {
    Object monitor = new Account();
    Runnable use =
        () -> {
          synchronized (monitor) {
            rest(30);
          }
        };
    Thread[] waiters = {new Thread(use, "one"), new Thread(use, "other")};
    Runnable hold =
        () -> {
          synchronized (monitor) {
            for (Thread waiter : waiters) {
              waiter.start();
              awaitState(waiter, Thread.State.BLOCKED);
            }
            rest(30);
          }
        };
    start("holder", hold).join();
    for (Thread waiter : waiters) waiter.join();
    return 0;
  }

  private static int parks() throws InterruptedException {
    ReentrantLock lock = new ReentrantLock();
    Condition never = lock.newCondition();
    lock.lock();
    never.await(30, TimeUnit.MILLISECONDS);
    new CountDownLatch(1).await(30, TimeUnit.MILLISECONDS);
    Thread waiter = start("locker", lock::lock);
    Turnstile turnstile = new Turnstile();
    Thread visitor = start("visitor", () -> turnstile.acquire(1));
    awaitState(waiter, Thread.State.WAITING);
    awaitState(visitor, Thread.State.WAITING);
    Thread.sleep(30);
    lock.unlock();
    turnstile.isOpen = true;
    turnstile.release(1);
    waiter.join();
    visitor.join();
    return 0;
  }

  private static long retries() throws InterruptedException {
    Turnstile turnstile = new Turnstile();
    long[] waited = {0};
    Thread loser =
        start(
            "loser",
            () -> {
              long start = System.nanoTime();
              turnstile.acquire(1);
              waited[0] = System.nanoTime() - start;
            });
    for (int round = 1; round <= 8; round++) {
      awaitState(loser, Thread.State.WAITING);
      rest(10);
      turnstile.isOpen = round == 8;
      turnstile.release(1);
    }
    loser.join();
    return waited[0];
  }
}
