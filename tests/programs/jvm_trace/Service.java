package traced;

import java.util.concurrent.CountDownLatch;

/** The methods that tests trace. */
final class Service {
  static long work(long x) {
    return x * 31 + (x >>> 7);
  }

  String mix(boolean z, byte b, char c, short s, int i, long j, float f, double d, Object object) {
    i = 0;
    return "mixed " + i;
  }

  static Object echo(Object value) {
    return value;
  }

  static void fail() {
    throw new IllegalStateException("as planned");
  }

  static void passOn() {
    fail();
  }

  static int recover() {
    synchronized (Service.class) {
      try {
        passOn();
        return 0;
      } catch (IllegalStateException planned) {
        return 1;
      }
    }
  }

  static int overflow(int depth) {
    return overflow(depth + 1) + 1;
  }

  static void await(String reason, CountDownLatch entered, CountDownLatch released) {
    entered.countDown();
    try {
      released.await();
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  static void nap(long millis) {
    try {
      Thread.sleep(millis);
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  /** The bytecode index of a call in this method, which probes move. */
  static int position() throws ReflectiveOperationException {
    return Commands.callersBytecodeIndex();
  }

  static native void foreign();

  @Override
  public String toString() {
    throw new AssertionError("the agent ran the application's code");
  }

  @Override
  public int hashCode() {
    throw new AssertionError("the agent ran the application's code");
  }

  @Override
  public boolean equals(Object other) {
    throw new AssertionError("the agent ran the application's code");
  }

  static class Base {
    Base(Object failure) {
      if ("super".equals(failure.toString())) throw new ArithmeticException();
    }
  }

  static final class Derived extends Base {
    Derived(String failure) {
      super(new StringBuilder(failure.isEmpty() ? "none" : check(failure)));
      if (failure.equals("body")) throw new UnsupportedOperationException();
    }

    private static String check(String failure) {
      if (failure.equals("prologue")) throw new IllegalArgumentException();
      return failure;
    }
  }

  static final class Late {
    static void greet() {}
  }
}
