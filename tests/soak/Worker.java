import java.io.RandomAccessFile;
import java.nio.ByteOrder;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import jdk.jfr.Event;
import jdk.jfr.Name;

/** A JVM target of the soak; worker.cpp says what it does. */
public final class Worker {
  @Name("soak.Step")
  static class Step extends Event {
    long number;
    long sum;
  }

  private Worker() {}

  public static void main(String[] arguments) throws Exception {
    MappedByteBuffer count;
    try (RandomAccessFile file = new RandomAccessFile(arguments[0], "rw")) {
      count = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, 8);
    }
    count.order(ByteOrder.nativeOrder());
    while (!new Step().isEnabled()) Thread.sleep(10);
    long sum = 0;
    for (long number = 0; System.in.available() == 0; Thread.sleep(100)) {
      for (int index = 0; index < 200; index++) {
        Step step = new Step();
        step.number = number;
        step.sum = sum = sum * 6364136223846793005L + 1;
        step.commit();
        count.putLong(0, ++number);
      }
    }
    System.out.println(sum);
  }
}
