package tailfin;

/** The JVM prints a warning unless its own natives are rebound from below a boot class's frame. */
final class Rebinder {
  private Rebinder() {}

  static void run() {
    rebind();
  }

  private static native void rebind();
}
