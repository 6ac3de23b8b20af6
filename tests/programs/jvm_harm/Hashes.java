package harm;

/** Prints an identity hash, on which the order of many hash tables depends. */
public final class Hashes {
  public static void main(String[] arguments) {
    System.out.println(new Object());
  }
}
