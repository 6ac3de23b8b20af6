import java.io.FileDescriptor;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import jdk.jfr.Event;
import jdk.jfr.Name;
import jdk.jfr.StackTrace;

/** The twin of stepped_writer.c for Java events. */
public final class SteppedWriter {
  @Name("test.Stepped")
  @StackTrace(false)
  static class Stepped extends Event {
    long number;
    String text;
  }

  private static long count;

  private SteppedWriter() {}

  private static void writeOne() {
    Stepped event = new Stepped();
    event.number = count++;
    event.text = "some text";
    event.commit();
  }

  public static void main(String[] arguments) throws IOException {
    try (FileInputStream in = new FileInputStream(FileDescriptor.in);
        FileOutputStream out = new FileOutputStream(FileDescriptor.out)) {
      for (int command; (command = in.read()) >= 0; ) {
        writeOne();
        if (command == 'k') {
          for (int more = 1; more < 1000; more++) writeOne();
        }
        if (command == '\n') out.write(command);
      }
    }
  }
}
