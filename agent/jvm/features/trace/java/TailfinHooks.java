package java.lang;

/**
 * What traced methods call; agent/jvm/instrument/classfile/call_probes.hpp says when.
 *
 * <p>Every class loader and module can see this package. Once initialized, the class calls only
 * native methods, which cannot be traced, so tracing the JDK's own classes cannot recurse.
 */
public final class TailfinHooks {
  private static final Class<?> VIRTUAL_THREAD = virtualThreadClass();

  private TailfinHooks() {}

  public static void enter(int method) {
    Thread virtual = virtualThread();
    if (virtual == null) {
      enterPlain(method);
    } else {
      enterWith(virtual, method, 0, 0);
    }
  }

  public static void enter(int method, int values, long start) {
    enterWith(virtualThread(), method, values, start);
  }

  public static void exit(int method) {
    Thread virtual = virtualThread();
    if (virtual == null) {
      exitPlain(method);
    } else {
      exitWith(virtual, method, 0, null);
    }
  }

  public static void returned(int method) {
    exitWith(virtualThread(), method, 1, null);
  }

  public static void thrown(Throwable exception, int method) {
    exitWith(virtualThread(), method, 0, exception);
  }

  public static void count(int method) {
    int triggers = countPlain(method);
    if (triggers != 0) counted(virtualThread(), triggers);
  }

  public static native long now();

  public static native void value(boolean value);

  public static native void value(char value);

  public static native void value(int value);

  public static native void value(long value);

  public static native void value(float value);

  public static native void value(double value);

  public static native void value(Object value);

  private static Thread virtualThread() {
    if (VIRTUAL_THREAD == null) return null;
    Thread thread = Thread.currentThread();
    return thread.getClass() == VIRTUAL_THREAD ? thread : null;
  }

  private static Class<?> virtualThreadClass() {
    try {
      return Class.forName("java.lang.VirtualThread", false, null);
    } catch (ClassNotFoundException beforeJdk19) {
      return null;
    }
  }

  private static native int countPlain(int method);

  private static native void counted(Thread virtual, int triggers);

  private static native void enterPlain(int method);

  private static native void exitPlain(int method);

  private static native void enterWith(Thread virtual, int method, int values, long start);

  private static native void exitWith(Thread virtual, int method, int values, Throwable thrown);
}
