import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import jdk.jfr.Configuration;
import jdk.jfr.Recording;

/**
 * H2 in memory, under four clients. "run MS" gives the number of transactions in that time; "jfr
 * default", "jfr profile" and "jfr off" switch JFR's settings.
 */
public final class Shop {
  private static final String URL = "jdbc:h2:mem:shop;LOCK_TIMEOUT=10000";
  private static final int ROWS = 10_000;
  private static final int CLIENTS = 4;
  private static volatile long deadline;
  private static Recording recording;
  private static Map<String, String> settings;

  private static final class Client implements Callable<Long> {
    private final SplittableRandom random = new SplittableRandom();
    private final Connection connection = DriverManager.getConnection(URL);
    private final PreparedStatement browse =
        connection.prepareStatement(
            "select name, stock from item where id between ? and ? order by stock");
    private final PreparedStatement sell =
        connection.prepareStatement("update item set stock = stock + 1 where id = ?");

    Client() throws SQLException {}

    @Override
    public Long call() throws SQLException {
      long count = 0;
      for (; System.nanoTime() < deadline; count++) {
        int id = 1 + random.nextInt(ROWS - 20);
        browse.setInt(1, id);
        browse.setInt(2, id + 19);
        int rows = 0;
        try (ResultSet result = browse.executeQuery()) {
          while (result.next()) rows += result.getString(1).isEmpty() ? 0 : 1;
        }
        sell.setInt(1, id);
        if (rows != 20 || sell.executeUpdate() != 1) throw new AssertionError(id);
      }
      return count;
    }
  }

  public static void main(String[] arguments) throws Exception {
    List<Client> clients = new ArrayList<>();
    Connection owner = DriverManager.getConnection(URL);
    owner
        .createStatement()
        .execute(
            "create table item (id int primary key, name varchar, stock int) as "
                + "select x, 'item ' || x, 0 from system_range(1, "
                + ROWS
                + ")");
    for (int index = 0; index < CLIENTS; index++) clients.add(new Client());
    ExecutorService threads = Executors.newFixedThreadPool(CLIENTS);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] words = line.split(" ");
      long count = 0;
      if (words[0].equals("jfr")) {
        switchJfr(words[1]);
      } else {
        deadline = System.nanoTime() + Long.parseLong(words[1]) * 1_000_000;
        for (Future<Long> done : threads.invokeAll(clients)) count += done.get();
      }
      System.out.println(count);
    }
    owner.close();
    System.exit(0);
  }

  // One recording lasts, since starting another would make the JVM compile code again.
  private static void switchJfr(String name) throws Exception {
    if (recording == null) {
      settings = Configuration.getConfiguration(name).getSettings();
      recording = new Recording(settings);
      recording.start();
    }
    recording.setSettings(name.equals("off") ? Map.of() : settings);
  }
}
