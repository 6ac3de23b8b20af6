package shop;

import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** Faults with the heap. */
final class Memory {
  private static final Queue<byte[]> VISITS = new ConcurrentLinkedQueue<>();
  private static final Queue<byte[]> CATALOG = new ConcurrentLinkedQueue<>();
  private static volatile byte[] tile;

  static boolean rememberVisit() {
    for (int page = 0; page < 72; page++) VISITS.add(new byte[4096]);
    return true;
  }

  /** Fills the heap to this many megabytes with small objects, which are slow to collect. */
  static boolean loadCatalog(long megabytes) {
    var heap = Runtime.getRuntime();
    while (heap.totalMemory() - heap.freeMemory() < megabytes << 20) {
      for (int item = 0; item < 1000; item++) CATALOG.add(new byte[64]);
    }
    return true;
  }

  static int drawThumbnail() {
    for (int row = 0; row < 256; row++) tile = new byte[4096];
    return tile.length;
  }

  static boolean purgeCaches() {
    tile = null;
    System.gc();
    return true;
  }
}
