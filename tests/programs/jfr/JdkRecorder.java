import java.io.IOException;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import jdk.jfr.Category;
import jdk.jfr.Configuration;
import jdk.jfr.Event;
import jdk.jfr.MetadataDefinition;
import jdk.jfr.Name;
import jdk.jfr.Recording;
import jdk.jfr.StackTrace;
import jdk.jfr.Timespan;
import jdk.jfr.Timestamp;
import jdk.jfr.Unsigned;

/**
 * Makes recordings with the JDK's own recorder.
 *
 * <pre>
 * varied FILE       the profile settings, old objects with their chains, and our own events
 * requests FILE N   N small events
 * endless           events until it is killed; the command line starts the recording
 * </pre>
 */
public final class JdkRecorder {
  @MetadataDefinition
  @Name("acme.Owners")
  @Retention(RetentionPolicy.RUNTIME)
  @Target({ElementType.TYPE, ElementType.FIELD})
  @interface Owners {
    String[] value();

    int since() default 2020;
  }

  @Name("acme.Everything")
  @Category({"Acme", "Tests"})
  @Owners({"search", "billing"})
  static final class Everything extends Event {
    boolean flag = true;
    byte tiny = -8;
    @Unsigned short port = (short) 50_000;
    char letter = 'é';
    @Owners(value = "storage", since = 7) int count = -32;
    long id = Long.MIN_VALUE + 1;
    float load = 0.25f;
    double ratio = Double.NaN;
    String text = "a string long enough to be pooled, with \"quotes\", \0, é and 🐟";
    String empty = "";
    String missing;
    Class<?> owner = String[].class;
    Thread thread = Thread.currentThread();
    @Timespan(Timespan.MICROSECONDS) long pause = 1500;
    @Timestamp long since = 1_700_000_000_123L;
  }

  @Name("acme.Request")
  @StackTrace(false)
  static final class Request extends Event {
    long id;
    int status;
    String path;
  }

  private static final List<Object> LEAK = new ArrayList<>();

  public static void main(String[] args) throws Exception {
    if (args[0].equals("varied")) {
      varied(args[1]);
    } else if (args[0].equals("requests")) {
      try (Recording recording = new Recording()) {
        recording.start();
        requests(Integer.parseInt(args[2]));
        recording.dump(Paths.get(args[1]));
      }
    } else {
      System.out.println("ready");
      while (true) {
        requests(100);
        Thread.sleep(10);
      }
    }
  }

  private static void varied(String file) throws Exception {
    try (Recording recording = new Recording(Configuration.getConfiguration("profile"))) {
      recording.enable("jdk.OldObjectSample").withStackTrace().with("cutoff", "infinity");
      recording.enable("jdk.ThreadSleep").withThreshold(Duration.ZERO);
      recording.start();
      work();
      rotate();
      Thread worker = new Thread(new ThreadGroup("workers"), JdkRecorder::work, "worker é");
      worker.start();
      worker.join();
      recording.stop();
      recording.dump(Paths.get(file));
    }
  }

  private static void rotate() throws IOException {
    try (Recording other = new Recording()) {
      other.start();
    }
  }

  private static void work() {
    for (int i = 0; i < 3; i++) {
      new Everything().commit();
    }
    for (int i = 0; i < 20_000; i++) {
      LEAK.add(new int[100]);
    }
    recurse(100);
    System.gc();
  }

  private static void recurse(int depth) {
    if (depth > 0) {
      recurse(depth - 1);
    } else {
      new Everything().commit();
    }
  }

  private static void requests(int count) {
    String[] paths = {"/", "/index", "/api/orders", "/api/users", "/health"};
    SplittableRandom random = new SplittableRandom(1);
    for (int i = 0; i < count; i++) {
      Request request = new Request();
      request.begin();
      request.id = i;
      request.status = random.nextInt(20) == 0 ? 500 : 200;
      request.path = paths[random.nextInt(paths.length)];
      request.commit();
    }
  }
}
