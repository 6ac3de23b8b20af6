package gateway;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

/** The JDK's HTTP server with a virtual thread for each request. */
public final class Gateway {
  public static void main(String[] arguments) throws IOException {
    var server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
    server.setExecutor(Executors.newVirtualThreadPerTaskExecutor());
    server.createContext("/greeting", exchange -> answer(exchange, "hello"));
    server.createContext("/profile", exchange -> answer(exchange, new Customer().loadProfile()));
    server.start();
    System.out.println("PORT " + server.getAddress().getPort());
  }

  private static void answer(HttpExchange exchange, String text) throws IOException {
    try (exchange) {
      byte[] body = text.getBytes();
      exchange.sendResponseHeaders(200, body.length);
      exchange.getResponseBody().write(body);
    }
  }

  private static final class Customer {
    synchronized String loadProfile() throws IOException {
      try {
        Thread.sleep(250);
      } catch (InterruptedException e) {
        throw new IOException(e);
      }
      return "profile";
    }
  }
}
