package shop;

import java.sql.SQLException;

/** Places orders in H2 as fast as one thread can, for a number of seconds. */
public final class Batch {
  public static void main(String[] arguments) throws SQLException {
    var database = new Database();
    long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000L;
    while (System.nanoTime() < end) database.placeOrder();
  }
}
