package harm;

import java.util.TreeSet;

/** Prints what a program can easily see of its JVM, and exits with status 7. */
public final class Observer {
  /** Its calls look like those of an event, so the agent rewrites them. */
  private interface Transaction {
    void commit();
  }

  private static Transaction none;

  @SuppressWarnings("removal")
  public static void main(String[] arguments) throws Exception {
    TreeSet<String> threads = new TreeSet<>();
    for (Thread thread : Thread.getAllStackTraces().keySet()) threads.add(thread.getName());
    System.out.println(threads);
    System.out.println(new TreeSet<>(System.getProperties().stringPropertyNames()));
    Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("the hook has run")));
    Class.forName("harm.Said");
    if (arguments.length > 0) System.setSecurityManager(new SecurityManager());
    try {
      none.commit();
    } catch (NullPointerException expected) {
      expected.printStackTrace(System.out);
    }
    Transaction failing = () -> new Throwable().printStackTrace(System.out);
    Runnable reference = failing::commit;
    reference.run();
    Edition.announce();
    System.exit(7);
  }
}
