import java.nio.file.Path;
import java.util.SplittableRandom;
import jdk.jfr.Event;
import jdk.jfr.Recording;
import jdk.jfr.StackTrace;

/** The jittery request workload under JFR. requests.cpp is the same under Tailfin. */
public class JfrRequests {
  @StackTrace(false)
  abstract static class Step extends Event {
    long value;
    int count;
    String name;
  }

  static class Request extends Step {}

  static class Query extends Step {}

  static class Cache extends Step {}

  static final String[] NAMES = new String[64];
  static volatile long sink;

  static void work(SplittableRandom random, int meanRounds) {
    long state = 1;
    for (int left = (int) (-meanRounds * Math.log(1 - random.nextDouble())); left > 0; left--) {
      state = state * 31 + (state >>> 7);
    }
    sink = state;
  }

  static void commit(Step step, double value, int count, SplittableRandom random) {
    step.value = (long) value;
    step.count = count;
    step.name = NAMES[(int) (NAMES.length * Math.pow(random.nextDouble(), 3))];
    step.commit();
  }

  static void serve(int worker) {
    SplittableRandom random = new SplittableRandom(worker);
    for (int id = 0; id < 100_000; id++) {
      Step request = new Request();
      request.begin();
      for (int left = random.nextInt(4); left > 0; left--) {
        work(random, 500);
        double key = 1e6 * Math.pow(random.nextDouble(), 4);
        commit(new Cache(), key, random.nextInt(10) == 0 ? 0 : 1, random);
      }
      for (int left = random.nextInt(3); left > 0; left--) {
        Step query = new Query();
        query.begin();
        work(random, 3000);
        commit(query, Math.exp(5 + 5 * random.nextDouble()), random.nextInt(50), random);
      }
      commit(request, worker * 1e6 + id, random.nextInt(50) == 0 ? 500 : 200, random);
      work(random, 1000);
    }
  }

  public static void main(String[] arguments) throws Exception {
    java.util.Arrays.setAll(NAMES, index -> "op/name" + index);
    try (Recording recording = new Recording()) {
      recording.start();
      Thread[] workers = new Thread[4];
      for (int index = 0; index < workers.length; index++) {
        int worker = index;
        workers[index] = new Thread(() -> serve(worker));
        workers[index].start();
      }
      for (Thread worker : workers) {
        worker.join();
      }
      recording.dump(Path.of(arguments[0]));
    }
  }
}
