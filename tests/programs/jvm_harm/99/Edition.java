package harm;

/** The version for a later JDK, which no JVM of the tests may run. */
final class Edition {
  static String name() {
    return "future";
  }

  static void announce() {
    Said event = new Said();
    event.text = "future";
    event.commit();
  }
}
