package shop;

import com.zaxxer.hikari.HikariDataSource;
import java.sql.SQLException;
import java.util.concurrent.ThreadLocalRandom;

/** H2 behind a small HikariCP pool. */
final class Database {
  private static final int CUSTOMERS = 2000;
  private final HikariDataSource pool = new HikariDataSource();

  Database() throws SQLException {
    pool.setJdbcUrl("jdbc:h2:mem:shop");
    pool.setMaximumPoolSize(4);
    try (var connection = pool.getConnection(); var statement = connection.createStatement()) {
      statement.execute("CREATE ALIAS PAUSE FOR 'java.lang.Thread.sleep(long)'");
      statement.execute("CREATE TABLE customers (id INT PRIMARY KEY, spent BIGINT)"
          + " AS SELECT x, 0 FROM SYSTEM_RANGE(1, " + CUSTOMERS + ")");
    }
  }

  long placeOrder() throws SQLException {
    int customer = 1 + ThreadLocalRandom.current().nextInt(CUSTOMERS);
    try (var connection = pool.getConnection();
        var charge = connection.prepareStatement(
            "UPDATE customers SET spent = spent + 5 WHERE id = ?");
        var sum = connection.prepareStatement(
            "SELECT SUM(spent) FROM customers WHERE id BETWEEN ?1 AND ?1 + 50")) {
      charge.setInt(1, customer);
      charge.executeUpdate();
      sum.setInt(1, customer);
      try (var rows = sum.executeQuery()) {
        rows.next();
        return rows.getLong(1);
      }
    }
  }

  boolean monthlyTotals() throws SQLException {
    try (var connection = pool.getConnection(); var statement = connection.createStatement()) {
      return statement.execute("CALL PAUSE(600)");
    }
  }
}
