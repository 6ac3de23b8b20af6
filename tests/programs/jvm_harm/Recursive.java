package harm;

import java.io.BufferedReader;
import java.io.InputStreamReader;

/** For each line of input, spends like times in recursion, on a deep stack and on a shallow one. */
public final class Recursive {
  private static long sink;

  private static long fibonacci(int number) {
    return number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2);
  }

  private static long descend(int depth) {
    return depth == 0 ? atTheBottom() : descend(depth - 1) + 1;
  }

  private static long atTheBottom() {
    long sum = sink;
    for (int turn = 0; turn < 5_000_000; turn++) sum = sum * 31 + (sum >> 7);
    return sum;
  }

  private static long atTheTop() {
    long sum = sink;
    for (int turn = 0; turn < 5_000_000; turn++) sum = sum * 33 + (sum >> 9);
    return sum;
  }

  public static void main(String[] arguments) throws Exception {
    System.out.println("ready");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    while (input.readLine() != null) {
      for (int round = 0; round < 20; round++) sink += fibonacci(30) + descend(6000) + atTheTop();
      System.out.println("done");
    }
  }
}
