import java.util.concurrent.locks.LockSupport;
import jdk.jfr.Event;
import jdk.jfr.Name;

/** Computes, allocates, emits events and contends for a lock, for ever. */
public class Busy {
  @Name("shop.Order")
  static class Order extends Event {
    int number;
  }

  private static final Object LOCK = new Object();
  static volatile Object kept;

  static long compute(long value) {
    for (int step = 0; step < 200_000; step++) {
      value = value % 3 == 0 ? value * 31 + step : value ^ step;
    }
    return value;
  }

  static void order(int number) {
    Order order = new Order();
    order.number = number;
    kept = new long[64 << 10];
    kept = compute(number);
    order.commit();
  }

  static void hold() {
    for (;;) {
      synchronized (LOCK) {
        LockSupport.parkNanos(50_000_000);
      }
      LockSupport.parkNanos(10_000_000);
    }
  }

  public static void main(String[] arguments) {
    new Thread(Busy::hold, "first").start();
    new Thread(Busy::hold, "second").start();
    for (int number = 0; ; number++) {
      order(number);
      LockSupport.parkNanos(2_000_000);
    }
  }
}
