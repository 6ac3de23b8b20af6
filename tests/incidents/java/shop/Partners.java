package shop;

import java.io.IOException;
import java.net.InetAddress;
import java.net.Socket;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;

/** Faults in waiting for others. */
final class Partners {
  static int fetchStock(int port) throws IOException {
    try (var warehouse = new Socket(InetAddress.getLoopbackAddress(), port)) {
      return warehouse.getInputStream().read();
    }
  }

  static String awaitConfirmation() throws ExecutionException, InterruptedException {
    return new CompletableFuture<String>().get();
  }
}
