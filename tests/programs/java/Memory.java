package programs;

import com.sun.management.ThreadMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;

/** Allocates and leaks on request: a command a line, and an answer to each. */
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

  /** By the JVM's own exact count. */
  @SuppressWarnings("deprecation")
  private static long bytesOf(Runnable work) {
    long thread = Thread.currentThread().getId();
    long before = THREADS.getThreadAllocatedBytes(thread);
    work.run();
    return THREADS.getThreadAllocatedBytes(thread) - before;
  }

  private static String answer(String command) {
    switch (command) {
      case "churn":
        return bytesOf(Memory::smallObjects)
            + " "
            + bytesOf(Memory::mediumArrays)
            + " "
            + bytesOf(Memory::largeArrays);
      case "leak":
        keepALittle();
        long leaked = bytesOf(Memory::plantedLeak);
        dropLater();
        System.gc();
        return Long.toString(leaked);
      case "exhaust":
        leakForEver();
        return "";
      default:
        throw new IllegalArgumentException(command);
    }
  }

  public static void main(String[] arguments) throws IOException {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
    System.out.println("ready");
    for (String line; (line = input.readLine()) != null; ) System.out.println(answer(line));
  }
}
