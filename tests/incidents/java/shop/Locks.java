package shop;

import java.security.NoSuchAlgorithmException;

/** Faults with monitors. */
final class Locks {
  private static final Object RATES = new Object();
  private static final Object JOURNAL = new Object();
  private static final Object[] ACCOUNTS = {new Object(), new Object()};
  private static int rate;

  static int quote() {
    synchronized (RATES) {
      return rate;
    }
  }

  static int refreshRates() throws InterruptedException {
    synchronized (RATES) {
      Thread.sleep(900);
      return ++rate;
    }
  }

  static int transfer(int from) throws InterruptedException {
    synchronized (ACCOUNTS[from]) {
      Thread.sleep(300);
      synchronized (ACCOUNTS[1 - from]) {
        return from;
      }
    }
  }

  static int appendEntry() throws NoSuchAlgorithmException {
    synchronized (JOURNAL) {
      return Work.sign();
    }
  }
}
