package harm;

/** The version that every JVM of the tests must run. */
final class Edition {
  static String name() {
    return "nine";
  }

  static void announce() {
    Said event = new Said();
    event.text = "nine";
    event.commit();
  }
}
