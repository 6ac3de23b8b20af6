package shop;

import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.regex.Pattern;

/** Work for the processor, sound and faulty. */
final class Work {
  private static final byte[] DOCUMENT = new byte[1 << 20];
  // The JDK remembers failed positions under `+`, but not under a bounded repetition.
  private static final Pattern ADDRESS = Pattern.compile("([a-z]+\\.?){1,64}@[a-z.]+");

  static int sign() throws NoSuchAlgorithmException {
    var digest = MessageDigest.getInstance("MD5");
    for (int round = 0; round < 5; round++) digest.update(DOCUMENT);
    return digest.digest()[0];
  }

  static long importRows(String quantity) {
    long total = 0;
    for (int row = 0; row < 5000; row++) total += parseQuantity(quantity);
    return total;
  }

  private static int parseQuantity(String text) {
    try {
      return Integer.parseInt(text);
    } catch (NumberFormatException e) {
      return 0;
    }
  }

  /** With the serial collector, C2 leaves no safepoint poll in this loop. */
  static long rollingChecksum(int length) {
    long sum = 1;
    for (int i = 0; i < length; i++) sum = (sum ^ (sum >>> 7)) * 31 + i;
    return sum;
  }

  static boolean validateAddress(String address) {
    return ADDRESS.matcher(address).matches();
  }
}
