import java.nio.file.Path;
import jdk.jfr.Event;
import jdk.jfr.Name;
import jdk.jfr.Recording;
import jdk.jfr.StackTrace;
import jdk.jfr.consumer.RecordingFile;

/** JFR's side of batches.hpp: prints the cost of each batch, and then the events dropped. */
public class JfrEvents {
  @Name("bench.Request")
  @StackTrace(false)
  static class Request extends Event {
    long value;
    int count;
    String name;
  }

  static final String[] NAMES = {"GET /api", "PUT /api", "db.query", "cache.rd"};
  static final int BATCH_SIZE = 1000;
  static final int WARM_UP_BATCHES = 2000;

  static void batch(long first) {
    for (long index = first; index < first + BATCH_SIZE; index++) {
      Request request = new Request();
      request.value = (index * 0x9E3779B97F4A7C15L) >>> 44;
      request.count = (int) (index & 1023);
      request.name = NAMES[(int) (index & 3)];
      request.commit();
    }
  }

  public static void main(String[] arguments) throws Exception {
    long[] costs = new long[WARM_UP_BATCHES + Integer.parseInt(arguments[0])];
    Path file = Path.of(arguments[1]);
    try (Recording recording = new Recording()) {
      recording.start();
      long due = System.nanoTime();
      for (int batch = 0; batch < costs.length; batch++, due += 100_000) {
        while (System.nanoTime() < due) {
          Thread.onSpinWait();
        }
        long start = System.nanoTime();
        batch((long) batch * BATCH_SIZE);
        costs[batch] = System.nanoTime() - start;
      }
      recording.dump(file);
    }
    StringBuilder line = new StringBuilder();
    for (int batch = WARM_UP_BATCHES; batch < costs.length; batch++) {
      line.append(costs[batch] / (double) BATCH_SIZE).append(' ');
    }
    long missing = (long) costs.length * BATCH_SIZE;
    try (RecordingFile reader = new RecordingFile(file)) {
      while (reader.hasMoreEvents()) {
        missing -= reader.readEvent().getEventType().getName().equals("bench.Request") ? 1 : 0;
      }
    }
    System.out.println(line + "\n" + missing);
  }
}
