package programs;

/** Loaded many times over, each time under another number. */
public final class Plugin0000 implements Runnable {
  @Override
  public void run() {
    Runnable hidden = () -> Workloads.spin();
    hidden.run();
  }
}
