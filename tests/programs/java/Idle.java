package programs;

/** Says that it is ready, and ends when its input does. */
public final class Idle {
  public static void main(String[] arguments) throws Exception {
    System.out.println("ready");
    while (System.in.read() >= 0) {}
  }
}
