package programs;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Method;
import java.util.concurrent.Semaphore;

/**
 * Obeys one command a line, and answers each with a number.
 *
 * <pre>
 * WORKLOAD MS     runs a method of Workloads on a thread of that name; gives the thread's id
 * descend DEPTH   the same, with a stack of that depth, on a thread named after it
 * elder MS        spins on a thread that has been there from the start
 * plugins COUNT   see Plugins.churn
 * churn 0         see Plugins.churnForever
 * rounds 0        how often the Retransformer has been round
 * </pre>
 */
public final class Target {
  private static final Semaphore elderMayRun = new Semaphore(0);
  private static final Thread elder =
      new Thread(
          () -> {
            elderMayRun.acquireUninterruptibly();
            Workloads.spin();
          },
          "an elder thread with a long name, né 🐟");

  public static void main(String[] arguments) throws Exception {
    elder.setDaemon(true);
    elder.start();
    System.out.println("ready");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      System.out.println(obey(words[0], Integer.parseInt(words[1])));
    }
  }

  private static long obey(String command, int number) throws Exception {
    switch (command) {
      case "descend":
        return descend(number);
      case "elder":
        elderMayRun.release();
        return Workloads.stopAfter(elder, number);
      case "plugins":
        return Plugins.churn(number);
      case "churn":
        return Plugins.churnForever();
      case "rounds":
        return Retransformer.rounds;
      default:
        Method workload = Workloads.class.getDeclaredMethod(command);
        return Workloads.run(command, number, () -> invoke(workload));
    }
  }

  private static long descend(int depth) throws InterruptedException {
    // A subclass, because the frames between Thread.run and a Runnable differ between JDKs.
    Thread thread =
        new Thread(null, null, "depth " + depth, 64 << 20) {
          @Override
          public void run() {
            Workloads.descend(depth - 1);
          }
        };
    thread.start();
    return Workloads.stopAfter(thread, 100);
  }

  private static void invoke(Method workload) {
    try {
      workload.invoke(null);
    } catch (ReflectiveOperationException error) {
      throw new IllegalStateException(error);
    }
  }
}
