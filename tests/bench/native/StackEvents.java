import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import jdk.jfr.Event;
import jdk.jfr.Recording;

/** Usage: StackEvents DEPTH COUNT ROUNDS. Does with JFR what stacks_events does with Tailfin. */
public class StackEvents {
  static class Query extends Event {
    long value;
    int count;
    String name;
  }

  private static final String[] NAMES = {"GET /api", "PUT /api", "db.query", "cache.rd"};

  private static void emit(long index) {
    Query query = new Query();
    query.value = index * 0x9e3779b97f4a7c15L >>> 44;
    query.count = (int) (index & 1023);
    query.name = NAMES[(int) (index & 3)];
    query.commit();
  }

  private static void descend(int depth, int count) {
    if (depth > 1) {
      descend(depth - 1, count);
      return;
    }
    for (int index = 0; index < count; index++) {
      emit(index);
    }
  }

  public static void main(String[] arguments) {
    ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    int count = Integer.parseInt(arguments[1]);
    try (Recording recording = new Recording()) {
      recording.enable(Query.class).withStackTrace();
      recording.start();
      for (int round = Integer.parseInt(arguments[2]); round > 0; round--) {
        long start = threads.getCurrentThreadCpuTime();
        descend(Integer.parseInt(arguments[0]), count);
        System.out.println((threads.getCurrentThreadCpuTime() - start) / (double) count);
      }
    }
  }
}
