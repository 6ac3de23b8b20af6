package programs;

import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.lang.reflect.Method;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.IntUnaryOperator;

/** Threads that wait in known places. Each command is answered once its threads are there. */
public class Stuck {
  interface Job {
    void run() throws Exception;
  }

  static volatile Object sink;
  static volatile long count;

  static Thread start(String name, Job job) {
    Thread thread = new Thread(() -> runJob(job), name);
    thread.setDaemon(true);
    thread.start();
    return thread;
  }

  static void runJob(Job job) {
    try {
      job.run();
    } catch (Exception e) {
      throw new IllegalStateException(e);
    }
  }

  static void await(Thread thread, Thread.State state, String method) {
    for (; ; Thread.yield()) {
      for (StackTraceElement frame : thread.getStackTrace()) {
        if (frame.getMethodName().equals(method) && thread.getState() == state) return;
      }
    }
  }

  /** Holds a monitor or a Lock, and asks for a second once all others hold their first. */
  static void hold(Object first, Object second, CountDownLatch all) throws Exception {
    if (first instanceof Lock) {
      ((Lock) first).lock();
      meet(all);
      ask(second);
    } else {
      synchronized (first) {
        meet(all);
        ask(second);
      }
    }
  }

  static void meet(CountDownLatch all) throws Exception {
    all.countDown();
    all.await();
  }

  static void ask(Object lock) {
    if (lock instanceof Lock) ((Lock) lock).lock();
    synchronized (lock) {
      count++;
    }
  }

  static void cycle(String[] names, Object... locks) {
    CountDownLatch all = new CountDownLatch(names.length);
    List<Thread> threads = new ArrayList<>();
    for (int index = 0; index < names.length; index++) {
      Object first = locks[index];
      Object second = locks[(index + 1) % locks.length];
      threads.add(start(names[index], () -> hold(first, second, all)));
    }
    for (int index = 0; index < names.length; index++) {
      boolean parks = locks[(index + 1) % locks.length] instanceof Lock;
      await(threads.get(index), parks ? Thread.State.WAITING : Thread.State.BLOCKED, "ask");
    }
  }

  static void deadlocks() {
    Object account = new Object();
    cycle(new String[] {"pay", "refund"}, account, new Object());
    cycle(new String[] {"stock", "audit"}, new ReentrantLock(), new ReentrantLock(true));
    cycle(new String[] {"one", "two", "three"}, new Object(), new ReentrantLock(), Stuck.class);
    await(start("bystander-with-a-long-name-\u03a9", () -> ask(account)), Thread.State.BLOCKED, "ask");
  }

  static void patient() {
    Lock one = new ReentrantLock();
    Lock other = new ReentrantLock();
    CountDownLatch both = new CountDownLatch(2);
    start("firm", () -> hold(one, other, both));
    start("patient", () -> {
      other.lock();
      meet(both);
      one.tryLock(1, TimeUnit.DAYS);
    });
  }

  static int nested(int depth, Job job) throws Exception {
    if (depth > 0) return nested(depth - 1, job) + 1;
    job.run();
    return 0;
  }

  static void waitOn(Object monitor) throws Exception {
    synchronized (monitor) {
      monitor.wait();
    }
  }

  static void nap(long milliseconds) throws Exception {
    Thread.sleep(milliseconds);
  }

  /** The sleeper's frames are compiled ones, with methods inlined into them. */
  static void waiters() throws Exception {
    for (int round = 0; round < 20_000; round++) nested(8, () -> count++);
    await(start("sleeper", () -> nested(300, () -> nap(1 << 30))), Thread.State.TIMED_WAITING, "nap");
    await(start("waiter", () -> waitOn(new Object())), Thread.State.WAITING, "waitOn");
    await(start("taker", () -> new ArrayBlockingQueue<>(1).take()), Thread.State.WAITING, "take");
    Method reflected = Stuck.class.getDeclaredMethod("waitOn", Object.class);
    await(start("reflected", () -> reflected.invoke(null, "text")), Thread.State.WAITING, "waitOn");
  }

  /** Without a check for safepoints, if the JVM is told so. */
  static long spin(int rounds) {
    long sum = count;
    for (int outer = 0; outer < rounds; outer++) {
      for (int inner = 0; inner < rounds; inner++) sum = sum * 31 + (inner ^ sum >> 7);
    }
    return sum;
  }

  static void stall() {
    for (int round = 0; round < 20_000; round++) count = spin(4);
    start("spinner", () -> count = spin(Integer.MAX_VALUE - 1));
  }

  static void pinned() throws Exception {
    Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
    Class<?> type = Class.forName("java.lang.Thread$Builder");
    type.getMethod("name", String.class).invoke(builder, "virtual");
    // After the first sleep its outer frames stay in the heap.
    Runnable task = () -> runJob(() -> nested(50, () -> { nap(1); new Pinning(); }));
    type.getMethod("start", Runnable.class).invoke(builder, task);
    while (count != -1) Thread.yield();
  }

  /** No JDK unmounts a thread that initializes a class. */
  static class Pinning {
    static {
      count = -1;
      while (count == -1) LockSupport.park();
    }
  }

  /** It is loaded again and again, and each copy calls the one before it. */
  public static class Link implements IntUnaryOperator {
    public IntUnaryOperator next;

    @Override
    public int applyAsInt(int value) {
      if (next != null) return next.applyAsInt(value + 1) + 1;
      if (value % 1024 == 0) LockSupport.parkNanos(300_000);
      return value;
    }
  }

  static void churn() throws Exception {
    ByteArrayOutputStream file = new ByteArrayOutputStream();
    try (InputStream in = Stuck.class.getResourceAsStream("Stuck$Link.class")) {
      for (int next = in.read(); next >= 0; next = in.read()) file.write(next);
    }
    byte[] bytes = file.toByteArray();
    class Loader extends ClassLoader {
      Class<?> link = defineClass(null, bytes, 0, bytes.length);
    }
    start("churner", () -> {
      for (int round = 0; ; round++) {
        IntUnaryOperator chain = null;
        for (int links = 0; links < 3; links++) {
          Object link = new Loader().link.getConstructor().newInstance();
          link.getClass().getField("next").set(link, chain);
          chain = (IntUnaryOperator) link;
        }
        drive(chain);
        if (round % 4 == 0) System.gc();
      }
    });
  }

  static void drive(IntUnaryOperator chain) {
    for (int value = 0; value < 30_000; value++) count += chain.applyAsInt(value);
  }

  static Socket borrow(BlockingQueue<Socket> pool) throws Exception {
    return pool.take();
  }

  static void callBank(Socket bank) throws Exception {
    bank.getOutputStream().write(1);
    bank.getInputStream().read();
  }

  /** Six threads share two connections. Gives the nanoseconds in borrow, callBank and nap. */
  static String serve() throws Exception {
    BlockingQueue<Socket> pool = new ArrayBlockingQueue<>(2, true);
    ServerSocket server = new ServerSocket(0, 2, InetAddress.getLoopbackAddress());
    for (int index = 0; index < 2; index++) {
      pool.add(new Socket(server.getInetAddress(), server.getLocalPort()));
      Socket peer = server.accept();
      start("bank", () -> {
        while (peer.getInputStream().read() >= 0) {
          Thread.sleep(230);
          peer.getOutputStream().write(1);
        }
      });
    }
    AtomicLong borrowing = new AtomicLong(), calling = new AtomicLong(), napping = new AtomicLong();
    List<Thread> workers = new ArrayList<>();
    for (int index = 0; index < 6; index++) {
      workers.add(start("http-worker-of-a-pool-" + index, () -> {
        for (int request = 0; request < 4; request++) {
          long start = System.nanoTime();
          Socket bank = borrow(pool);
          long borrowed = System.nanoTime();
          callBank(bank);
          long called = System.nanoTime();
          pool.add(bank);
          nap(170);
          borrowing.addAndGet(borrowed - start);
          calling.addAndGet(called - borrowed);
          napping.addAndGet(System.nanoTime() - called);
        }
      }));
    }
    for (Thread worker : workers) worker.join();
    return borrowing + " " + calling + " " + napping;
  }

  static String answer(String command) throws Exception {
    if (command.equals("serve")) return serve();
    if (command.equals("collect")) {
      for (int index = 0; index < 200_000; index++) sink = "garbage " + index;
      System.gc();
    } else if (command.equals("collect-later")) {
      start("collector", System::gc);
    } else if (command.startsWith("park ")) {
      for (int left = Integer.parseInt(command.substring(5)); left > 0; left--) {
        start("parked-" + left, () -> nested(20, () -> new CountDownLatch(1).await()));
      }
    } else {
      Stuck.class.getDeclaredMethod(command).invoke(null);
    }
    return "done";
  }

  public static void main(String[] arguments) throws Exception {
    System.out.println("ready");
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      System.out.println(answer(line));
    }
  }
}
