package harm;

/** The version for JDK 8, which no JVM of the tests may run. */
final class Edition {
  static String name() {
    return "base";
  }

  static void announce() {
    Said event = new Said();
    event.text = "base";
    event.commit();
  }
}
