package tailfin;

/**
 * Names the request that the calling thread, platform or virtual, is working on. Its samples and
 * events then carry the trace id and span id. Without Tailfin's agent, these methods do nothing.
 */
public final class TraceContext {
  // The agent sets it once it has bound the native method. An initializer would undo that.
  private static volatile boolean connected;

  private TraceContext() {}

  /** Sets a 128-bit trace id, given as two halves, and a span id. */
  public static void set(long traceIdHigh, long traceIdLow, long spanId) {
    if (connected) store(Thread.currentThread(), traceIdHigh, traceIdLow, spanId);
  }

  /**
   * Sets ids in hexadecimal, as W3C Trace Context and OpenTelemetry write them: up to 32 digits and
   * up to 16. If either is null or anything else, the thread has no context.
   */
  public static void set(String traceId, String spanId) {
    if (!connected) return;
    if (!isHex(traceId, 32) || !isHex(spanId, 16)) {
      clear();
      return;
    }
    int split = Math.max(traceId.length() - 16, 0);
    set(
        parse(traceId, 0, split),
        parse(traceId, split, traceId.length()),
        parse(spanId, 0, spanId.length()));
  }

  /** Ends the thread's context. */
  public static void clear() {
    set(0, 0, 0);
  }

  private static boolean isHex(String text, int mostDigits) {
    if (text == null || text.length() > mostDigits) return false;
    for (int index = 0; index < text.length(); index++) {
      if (Character.digit(text.charAt(index), 16) < 0) return false;
    }
    return true;
  }

  private static long parse(String text, int start, int end) {
    long value = 0;
    for (int index = start; index < end; index++) {
      value = value << 4 | Character.digit(text.charAt(index), 16);
    }
    return value;
  }

  private static native void store(Thread thread, long traceIdHigh, long traceIdLow, long spanId);
}
