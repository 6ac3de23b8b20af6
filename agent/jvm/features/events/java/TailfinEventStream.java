package java.lang;

import static java.lang.TailfinEvents.constant;

import jdk.internal.misc.Unsafe;
import jdk.internal.vm.annotation.ForceInline;

/** Shared memory, as Java code sees it. The class is initialized when the first event is used. */
final class TailfinEventStream {
  static {
    if (!TailfinEvents.connect()) throw new LinkageError("this JVM has no JFR clock");
  }

  static final Unsafe UNSAFE = Unsafe.getUnsafe();
  static final boolean CAN_WRITE = constant("can write") != 0;
  static final boolean NEEDS_TEXTS = constant("needs texts") != 0;
  static final long TYPE = constant("JavaType::type");
  static final long TYPE_ID = constant("EventType::id");
  static final long SLOT = constant("ThreadState::slot");
  static final long CURSOR = constant("ThreadState::cursor");
  static final long END = constant("ThreadState::end");
  static final long BUSY = constant("ThreadSlot::busy");
  static final long NULL_STRING = constant("kNullString");
  static final int FIRST_FIELD = 24;

  private static final long LIVE = constant("Stream::live");
  private static final long HEADER = constant("Stream::header");
  private static final long EPOCH = constant("Header::epoch");
  private static final long OS_THREAD = constant("JavaThread::osthread");
  private static final long PTHREAD = constant("OSThread::pthread_id");
  private static final long CURRENT_THREAD = constant("pthread::current_thread");
  private static final long STREAM = constant("ThreadState::stream");
  private static final long BLOCK = constant("ThreadState::block");
  private static final long LANE_EPOCH = constant("ThreadState::epoch");
  private static final long STATE = constant("ThreadSlot::state");
  private static final long COMMITTED = constant("BlockHeader::committed");
  private static final long TAG = constant("EventType::tag");
  private static final long ENABLED = constant("EventType::enabled");
  private static final long TRIGGERS = constant("EventType::triggers");

  private static final long VM_THREAD = UNSAFE.objectFieldOffset(Thread.class, "eetop");
  private static final long STRING_BYTES = UNSAFE.objectFieldOffset(String.class, "value");
  private static final long STRING_CODER = UNSAFE.objectFieldOffset(String.class, "coder");
  private static final long FIRST_BYTE = firstByteOffset();

  // Longer text goes to the agent, which stores it once however often it comes.
  private static final int LONGEST_TEXT = 255;
  private static final long BEYOND_ASCII = 0x8080808080808080L;

  private TailfinEventStream() {}

  static boolean isRecording() {
    return liveStream() != 0;
  }

  /** Takes the address of an EventType. */
  static boolean isOn(long type) {
    return UNSAFE.getByteVolatile(null, type + ENABLED) != 0;
  }

  /** The way for any event. One that is null is counted as lost. */
  static void emit(TailfinEventType type, Object event, long start, long end) {
    Thread thread = Thread.currentThread();
    TailfinEvents.emit(type.handle, event, start, end, vmThreadOf(thread) == 0 ? thread : null);
  }

  /** Null if the heap is full. */
  static Object allocate(Class<?> source) {
    try {
      return UNSAFE.allocateInstance(source);
    } catch (InstantiationException | OutOfMemoryError error) {
      return null;
    }
  }

  /** The agent's ThreadState, or 0 if this thread has none in the stream that is live. */
  @ForceInline
  static long currentThread() {
    long vmThread = vmThreadOf(Thread.currentThread());
    if (vmThread == 0) return 0;
    long thread = getLong(getLong(getLong(vmThread + OS_THREAD) + PTHREAD) + CURRENT_THREAD);
    return thread != 0 && getLong(thread + STREAM) == liveStream() ? thread : 0;
  }

  /** Zero unless the thread is in a special state, or a trigger waits for the type. */
  @ForceInline
  static int watchers(long slot, long type) {
    return getInt(slot + STATE) | getInt(type + TRIGGERS);
  }

  /** Whether the thread and the type have been, in this epoch. The thread is marked as busy. */
  @ForceInline
  static boolean isAnnounced(long thread, long type) {
    long epoch = getLong(getLong(getLong(thread + STREAM) + HEADER) + EPOCH);
    return epoch == getLong(thread + LANE_EPOCH) && epoch == getLong(type + TAG);
  }

  /** Gives the length of short ASCII text; -1 for any other, or for want of room. */
  @ForceInline
  static long putText(long at, long limit, String string) {
    byte[] bytes = (byte[]) UNSAFE.getReference(string, STRING_BYTES);
    int size = bytes.length;
    if (UNSAFE.getByte(string, STRING_CODER) != 0 || size > LONGEST_TEXT || at + size + 8 > limit) {
      return -1;
    }
    long seen = 0;
    long done = 0;
    for (; done + 8 < size; done += 8) {
      long word = UNSAFE.getLong(bytes, FIRST_BYTE + done);
      UNSAFE.putLong(null, at + done, word);
      seen |= word;
    }
    if (size == 0) return 0;
    // The last word is read backwards from the end, if need be into the array's header.
    long last = UNSAFE.getLong(bytes, FIRST_BYTE + size - 8) >>> 8 * (done + 8 - size);
    UNSAFE.putLong(null, at + done, last);
    return ((seen | last) & BEYOND_ASCII) == 0 ? size : -1;
  }

  /** The record has its fields, and ends at `next`. */
  @ForceInline
  static void commit(long thread, long header, long record, long next, long start, long end) {
    UNSAFE.putLong(null, record, next - record | header);
    UNSAFE.putLong(null, record + 8, start);
    UNSAFE.putLong(null, record + 16, end);
    UNSAFE.putLong(null, thread + CURSOR, next);
    long block = getLong(thread + BLOCK);
    UNSAFE.storeFence();
    UNSAFE.putInt(null, block + COMMITTED, (int) (next - block));
    UNSAFE.storeFence();
  }

  @ForceInline
  static long getLong(long address) {
    return UNSAFE.getLong(null, address);
  }

  @ForceInline
  static int getInt(long address) {
    return UNSAFE.getInt(null, address);
  }

  // A virtual thread has none.
  private static long vmThreadOf(Thread thread) {
    return UNSAFE.getLong(thread, VM_THREAD);
  }

  // Volatile, or a compiled loop might never see that recording has begun.
  private static long liveStream() {
    return getLong(UNSAFE.getLongVolatile(null, LIVE));
  }

  // The field's type differs between JDKs.
  private static long firstByteOffset() {
    try {
      return Unsafe.class.getField("ARRAY_BYTE_BASE_OFFSET").getLong(null);
    } catch (ReflectiveOperationException error) {
      throw new LinkageError(error.toString());
    }
  }
}
