package events;

import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.management.ManagementFactory;
import java.nio.ByteOrder;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import jdk.jfr.Event;
import jdk.jfr.Name;
import jdk.jfr.Recording;
import jdk.jfr.StackTrace;
import jdk.jfr.consumer.RecordingFile;

/** Events in numbers. */
final class Traffic {
  @Name("load.Request")
  @StackTrace(false)
  static class Request extends Event {
    long value;
    int count;
    String name;
  }

  @Name("load.TracedRequest")
  static class TracedRequest extends Event {
    long value;
    int count;
    String name;
  }

  private static final String[] NAMES = {"GET /api", "PUT /api", "db.query", "cache.rd"};

  private Traffic() {}

  static boolean isRecorded() {
    return new Request().isEnabled();
  }

  static void request(long index) {
    Request event = new Request();
    event.value = index;
    event.count = (int) (index & 1023);
    event.name = NAMES[(int) (index & 3)];
    event.commit();
  }

  static void timedRequest(long index) {
    Request event = new Request();
    event.begin();
    event.value = index;
    event.count = (int) (index & 1023);
    event.name = NAMES[(int) (index & 3)];
    event.commit();
  }

  static void tracedRequest(long index) {
    TracedRequest event = new TracedRequest();
    event.value = index;
    event.count = (int) (index & 1023);
    event.name = NAMES[(int) (index & 3)];
    event.commit();
  }

  /** Gives the nanoseconds that each took. */
  static double time(int events) {
    long start = System.nanoTime();
    for (int index = 0; index < events; index++) request(index);
    return (System.nanoTime() - start) / (double) events;
  }

  static double timeWithDuration(int events) {
    long start = System.nanoTime();
    for (int index = 0; index < events; index++) timedRequest(index);
    return (System.nanoTime() - start) / (double) events;
  }

  static double timeWithStack(int events, int depth) {
    if (depth > 0) return timeWithStack(events, depth - 1);
    long start = System.nanoTime();
    for (int index = 0; index < events; index++) tracedRequest(index);
    return (System.nanoTime() - start) / (double) events;
  }

  /** Gives the bytes that each took on the heap. */
  @SuppressWarnings("deprecation")
  static long allocation(int events) {
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long self = Thread.currentThread().getId();
    long before = threads.getThreadAllocatedBytes(self);
    timeWithDuration(events);
    return (threads.getThreadAllocatedBytes(self) - before) / events;
  }

  /** JFR starts in the middle of an event. Gives by how many microseconds it mistimes that. */
  static long straddleJfr(Path file) throws IOException {
    Request event = new Request();
    try (Recording recording = new Recording()) {
      request(0); // The first is slow.
      long beforeBegin = System.nanoTime();
      event.begin();
      long afterBegin = System.nanoTime();
      recording.start();
      long beforeEnd = System.nanoTime();
      event.end();
      long afterEnd = System.nanoTime();
      event.commit();
      recording.dump(file);
      long duration = RecordingFile.readAllEvents(file).get(0).getDuration().toNanos();
      long error = Math.max(beforeEnd - afterBegin - duration, duration - (afterEnd - beforeBegin));
      return Math.max(error, 0) / 1000;
    }
  }

  /** Two threads commit for ever, and keep their counts in a file that outlasts the process. */
  static void flood(String path) throws IOException {
    MappedByteBuffer counts;
    try (RandomAccessFile file = new RandomAccessFile(path, "rw")) {
      counts = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 16);
    }
    counts.order(ByteOrder.nativeOrder());
    for (int place : new int[] {0, 8}) {
      Runnable work =
          () -> {
            for (long index = 0; ; counts.putLong(place, ++index)) {
              if (place == 0) {
                request(index);
              } else {
                tracedRequest(index);
              }
              if (index % 256 == 255) LockSupport.parkNanos(200_000);
            }
          };
      new Thread(work).start();
    }
  }

  /** Each event has its thread's name, and the thread parks in the middle of it. */
  static void onVirtualThreads(int threads) throws Exception {
    ExecutorService executor =
        (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
    for (int index = 0; index < threads; index++) {
      executor.submit(
          () -> {
            TracedRequest event = new TracedRequest();
            event.begin();
            Thread.sleep(2);
            event.name = "virtual " + event.hashCode();
            Thread.currentThread().setName(event.name);
            event.commit();
            return null;
          });
    }
    executor.shutdown();
    executor.awaitTermination(1, TimeUnit.MINUTES);
  }
}
