package programs;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.IntUnaryOperator;
import java.util.zip.Deflater;

/** Ways to use the CPU. Each goes on until it is told to stop. */
public final class Workloads {
  private static volatile boolean stop;
  static volatile long result;

  /** Runs work on a new thread until that has used this much CPU time. Gives the thread's id. */
  static long run(String name, long milliseconds, Runnable work) throws InterruptedException {
    Thread thread = new Thread(work, name);
    thread.start();
    return stopAfter(thread, milliseconds);
  }

  // It asks for the thread's CPU time rarely, for the reason in cpu_time.hpp.
  static long stopAfter(Thread thread, long milliseconds) throws InterruptedException {
    ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    for (long left = milliseconds; left > 0 && thread.isAlive(); ) {
      Thread.sleep(left);
      left = milliseconds - threads.getThreadCpuTime(thread.getId()) / 1000000;
    }
    stop = true;
    thread.join();
    stop = false;
    return thread.getId();
  }

  public static void spin() {
    long value = 1;
    while (!stop) {
      value = mix(value) * 31; // The caller's line.
    }
    result = value;
  }

  private static long mix(long x) {
    return ((((x * x ^ 1) * x ^ 2) * x ^ 3) * x ^ 4) * x >>> 1 ^ x; // The inlined line.
  }

  /** Makes the thread's stack exactly this deep, and keeps it so. */
  static void descend(int frames) {
    if (frames > 1) descend(frames - 1);
    while (!stop) {}
  }

  static void sort() {
    int[] numbers = new Random(1).ints(10000).toArray();
    while (!stop) Arrays.sort(numbers.clone());
  }

  /** Nearly all of its time goes to one of the VM's stubs. */
  static void copy() {
    long[] numbers = new long[100000];
    while (!stop) System.arraycopy(numbers, 0, numbers, 1, numbers.length - 1);
  }

  /** Calls out of compiled code that leave no trace in the VM's own record of the thread. */
  static void clock() {
    while (!stop) result += System.nanoTime();
  }

  static void compress() {
    byte[] input = new byte[100000];
    new Random(1).nextBytes(input);
    byte[] output = new byte[2 * input.length];
    Deflater deflater = new Deflater();
    while (!stop) {
      deflater.reset();
      deflater.setInput(input);
      deflater.finish();
      deflater.deflate(output);
    }
  }

  /** Calls so short that most instructions build a frame, remove one or choose a target. */
  static void dispatch() {
    IntUnaryOperator[] steps = {x -> x + 1, x -> x * 3, x -> x ^ 5, x -> x - 7};
    int value = 0;
    while (!stop) {
      for (IntUnaryOperator step : steps) value = step.applyAsInt(value);
    }
    result = value;
  }

  static void raise() {
    while (!stop) {
      try {
        result += Integer.parseInt("not a number");
      } catch (NumberFormatException expected) {
        result++;
      }
    }
  }

  static void allocate() {
    Object[] kept = new Object[200000];
    for (int index = 0; !stop; index++) kept[index % kept.length] = new int[20];
  }

  /** Works in each frame on the way back, while the frames below it are still in the heap. */
  private static void yieldAtDepth(int depth) {
    if (depth > 0) {
      yieldAtDepth(depth - 1);
    } else {
      Thread.yield();
    }
    for (int count = 0; count < 100; count++) result = mix(result);
  }

  /** Needs JDK 21. The calling thread works too, so that its CPU time ends the run. */
  static void virtual() {
    AtomicBoolean done = new AtomicBoolean();
    Runnable yielding =
        () -> {
          while (!done.get()) yieldAtDepth(200);
        };
    try {
      for (int count = 0; count < 4; count++) {
        Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, yielding);
      }
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
    spin();
    done.set(true);
  }
}
