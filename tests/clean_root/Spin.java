public class Spin {
  static volatile double sum;

  static void spin() {
    for (int i = 0; i < 1_000_000; i++) sum += Math.sqrt(i);
  }

  public static void main(String[] arguments) throws InterruptedException {
    for (;;) {
      spin();
      Thread.sleep(5);
    }
  }
}
