package shop;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.URI;
import java.util.concurrent.Executors;

/**
 * A web service with a fault, and its customers. Once the exchange rates have expired, each request
 * fetches them from a slow bank while it holds the lock that all the others need.
 */
public final class Shop {
  private static final long RATES_EXPIRE = System.nanoTime() + 4_000_000_000L;
  private static URI bank;

  private static void checkOut(HttpExchange request) throws IOException {
    Rates.convert();
    request.sendResponseHeaders(204, -1);
  }

  private static final class Rates {
    static synchronized void convert() throws IOException {
      if (System.nanoTime() - RATES_EXPIRE > 0) fetch();
    }

    static void fetch() throws IOException {
      bank.toURL().openConnection(Proxy.NO_PROXY).getInputStream().close();
    }
  }

  private static void pause(long milliseconds) {
    try {
      Thread.sleep(milliseconds);
    } catch (InterruptedException error) {
      Thread.currentThread().interrupt();
    }
  }

  private static URI serve(com.sun.net.httpserver.HttpHandler handler) throws IOException {
    InetAddress loopback = InetAddress.getByName("127.0.0.1");
    HttpServer server = HttpServer.create(new InetSocketAddress(loopback, 0), 0);
    server.createContext("/", handler);
    server.setExecutor(Executors.newFixedThreadPool(8));
    server.start();
    return URI.create("http://127.0.0.1:" + server.getAddress().getPort() + "/");
  }

  /** Prints the address of the bank, of the shop that uses one, or of nothing for the customers. */
  public static void main(String[] arguments) throws IOException {
    if (arguments[0].equals("bank")) {
      System.out.println(
          serve(
              request -> {
                pause(300);
                request.sendResponseHeaders(204, -1);
              }));
    } else if (arguments[0].equals("shop")) {
      bank = URI.create(arguments[1]);
      System.out.println(serve(Shop::checkOut));
    } else {
      for (int customer = 0; customer < 8; customer++) new Thread(() -> buy(arguments[1])).start();
    }
  }

  private static void buy(String shop) {
    try {
      for (; ; pause(50)) {
        URI.create(shop).toURL().openConnection(Proxy.NO_PROXY).getInputStream().close();
      }
    } catch (IOException error) {
      // The shop has gone.
    }
  }
}
