package programs;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.zip.Deflater;

/**
 * Gives the collector trouble, and ends.
 *
 * <pre>
 * churn   two threads allocate faster than a small heap can be collected
 * hold    a loop without a safepoint holds up a collection; prints how long that took, in ns
 * pin     native code holds up a collection that an allocation needs; prints the same
 * </pre>
 */
public final class Collected {
  private static volatile Object sink;
  private static volatile long sum;
  private static volatile boolean isLooping;

  public static void main(String[] arguments) throws Exception {
    if (arguments[0].equals("churn")) {
      churn();
    } else {
      System.out.println(arguments[0].equals("hold") ? hold() : pin());
    }
  }

  private static void churn() throws InterruptedException {
    List<Thread> threads = new ArrayList<>();
    for (int index = 0; index < 2; index++) {
      threads.add(new Thread(Collected::replaceKeptObjects, "churn-" + index));
    }
    for (Thread thread : threads) thread.start();
    for (Thread thread : threads) thread.join();
    System.gc();
  }

  private static void replaceKeptObjects() {
    Object[] kept = new Object[40_000];
    for (int index = 0; index < 120_000; index++) {
      kept[index % kept.length] = new byte[64];
      if (index % 16 == 0) sink = new byte[16 << 10];
    }
    sink = kept;
  }

  /** The optimizing compiler puts no safepoint in a counted loop, under the Parallel collector. */
  private static long scramble(int rounds) {
    long value = 7;
    for (int round = 0; round < rounds; round++) value = (value ^ value >>> 9) * 33 + round;
    return value;
  }

  /** Deflater stays in a JNI critical section for the whole of a call. */
  private static long pin() throws InterruptedException {
    byte[] input = new byte[8 << 20];
    byte[] output = new byte[9 << 20];
    new Random(1).nextBytes(input);
    Thread packer =
        new Thread(
            () -> {
              while (true) {
                Deflater deflater = new Deflater();
                deflater.setInput(input);
                deflater.deflate(output);
                deflater.end();
              }
            });
    packer.setDaemon(true);
    packer.start();
    long took = 0;
    while (took < 100_000_000) {
      long start = System.nanoTime();
      sink = new byte[64 << 10];
      took = System.nanoTime() - start;
    }
    return took;
  }

  private static long hold() throws InterruptedException {
    for (int index = 0; index < 30_000; index++) sum = scramble(100);
    Thread looper =
        new Thread(
            () -> {
              isLooping = true;
              while (isLooping) sum = scramble(300_000_000);
            });
    looper.setDaemon(true);
    looper.start();
    long took = 0;
    while (took < 250_000_000) {
      Thread.sleep(20);
      long start = System.nanoTime();
      System.gc();
      took = System.nanoTime() - start;
    }
    isLooping = false;
    return took;
  }
}
