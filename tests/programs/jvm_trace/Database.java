package traced;

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;

/** H2 in memory, with clients that query it all the time and one that inserts on request. */
final class Database {
  private static final String URL = "jdbc:h2:mem:shop;DB_CLOSE_ON_EXIT=FALSE";
  private static final AtomicLong queries = new AtomicLong();
  private static PreparedStatement insertion;
  private static int rows;

  static void open(int readers) throws SQLException {
    Connection connection = DriverManager.getConnection(URL);
    connection.createStatement().execute("create table item (id int primary key, twice int)");
    insertion = connection.prepareStatement("insert into item values (?1, 2 * ?1)");
    insert(10);
    for (int index = 0; index < readers; index++) {
      Thread reader = new Thread(Database::read, "reader " + index);
      reader.setDaemon(true);
      reader.setUncaughtExceptionHandler(
          (thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
          });
      reader.start();
    }
  }

  static long insert(int count) throws SQLException {
    for (int index = 0; index < count; index++) {
      insertion.setInt(1, rows++);
      insertion.executeUpdate();
    }
    return queries.get();
  }

  private static void read() {
    try (Connection connection = DriverManager.getConnection(URL)) {
      PreparedStatement query = connection.prepareStatement("select twice from item where id = ?");
      for (int id = 0; ; id = (id + 1) % 10) {
        query.setInt(1, id);
        try (ResultSet result = query.executeQuery()) {
          if (!result.next() || result.getInt(1) != 2 * id) throw new AssertionError(id);
        }
        queries.incrementAndGet();
        LockSupport.parkNanos(200_000);
      }
    } catch (SQLException error) {
      throw new IllegalStateException(error);
    }
  }
}
