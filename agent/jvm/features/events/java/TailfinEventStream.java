package java.lang;

import static java.lang.TailfinEvents.constant;

import jdk.internal.misc.Unsafe;
import jdk.internal.vm.annotation.ForceInline;

/**
 * Shared memory, as Java code sees it. The class is initialized when the first event is used, and
 * gets every offset from the agent.
 *
 * <p>The methods from {@link #mayBegin} to {@link #end} are the write protocol, and the twins of
 * those in agent/core/lane.hpp. The protocol needs the thread to be marked busy before the epoch is
 * read. No fence but a full one promises that order of a store and a load, and that one is slow.
 * Opaque accesses are promised to stay in program order, and cost nothing in optimized code. The
 * processor may still let the load pass the store, which the daemon's membarrier makes harmless.
 */
final class TailfinEventStream {
  static {
    if (!TailfinEvents.connect()) throw new LinkageError("this JVM has no JFR clock");
  }

  static final Unsafe UNSAFE = Unsafe.getUnsafe();
  static final boolean CAN_WRITE = constant("can write") != 0;
  static final boolean NEEDS_TEXTS = constant("needs texts") != 0;
  static final long TYPE = constant("JavaType::type");
  static final long TYPE_ID = constant("EventType::id");
  static final long NULL_STRING = constant("kNullString");
  static final long FIRST_FIELD = constant("event::fields");

  private static final long LIVE = constant("Stream::live");
  private static final long HEADER = constant("ThreadState::header");
  private static final long EPOCH = constant("Header::epoch");
  private static final long OS_THREAD = constant("JavaThread::osthread");
  private static final long PTHREAD = constant("OSThread::pthread_id");
  private static final long CURRENT_THREAD = constant("pthread::current_thread");
  private static final long STREAM = constant("ThreadState::stream");
  private static final long SLOT = constant("ThreadState::slot");
  private static final long HOLDER = constant("ThreadState::holder");
  private static final long HELD_BY_JAVA = constant("kHeldByJava");
  private static final long CURSOR = constant("ThreadState::cursor");
  private static final long END = constant("ThreadState::end");
  private static final long BLOCK = constant("ThreadState::block");
  private static final long LANE_EPOCH = constant("ThreadState::epoch");
  private static final long BUSY = constant("ThreadSlot::busy");
  private static final long STATE = constant("ThreadSlot::state");
  private static final long COMMITTED = constant("BlockHeader::committed");
  private static final long START_TIME = constant("event::start");
  private static final long END_TIME = constant("event::end");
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

  /** Has the agent write an event, which it can for any. One that is null is counted as lost. */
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

  /** The address of the thread's ThreadSlot. */
  @ForceInline
  static long slotOf(long thread) {
    return getLong(thread + SLOT);
  }

  /** Whether the lane is free, the thread in no special state, and the type without a trigger. */
  @ForceInline
  static boolean mayBegin(long thread, long slot, long type) {
    return (getLong(thread + HOLDER) | (getInt(slot + STATE) | getInt(type + TRIGGERS))) == 0;
  }

  /** Holds the thread's first lane and marks it busy. Call {@link #end} even if this throws. */
  @ForceInline
  static void begin(long thread, long slot) {
    UNSAFE.putLong(null, thread + HOLDER, HELD_BY_JAVA);
    UNSAFE.storeFence();
    // Until the lane is held, a native signal handler may write in it and raise the count.
    int idle = UNSAFE.getIntOpaque(null, slot + BUSY);
    UNSAFE.putIntOpaque(null, slot + BUSY, idle + 1);
  }

  /** Reads the epoch, and says whether the lane's block and the type's definition belong to it. */
  @ForceInline
  static boolean isCurrent(long thread, long type) {
    long epoch = UNSAFE.getLongOpaque(null, getLong(thread + HEADER) + EPOCH);
    return epoch == UNSAFE.getLongOpaque(null, thread + LANE_EPOCH)
        && epoch == UNSAFE.getLongAcquire(null, type + TAG);
  }

  /** Where the next record goes. */
  @ForceInline
  static long cursorOf(long thread) {
    return getLong(thread + CURSOR);
  }

  /** The end of the lane's block. */
  @ForceInline
  static long limitOf(long thread) {
    return getLong(thread + END);
  }

  /** The record has its fields, and ends at `next`. */
  @ForceInline
  static void commit(long thread, long header, long record, long next, long start, long end) {
    UNSAFE.putLong(null, record, next - record | header);
    UNSAFE.putLong(null, record + START_TIME, start);
    UNSAFE.putLong(null, record + END_TIME, end);
    UNSAFE.putLong(null, thread + CURSOR, next);
    long block = getLong(thread + BLOCK);
    UNSAFE.storeFence();
    UNSAFE.putInt(null, block + COMMITTED, (int) (next - block));
  }

  /** Marks the lane idle and frees it. */
  @ForceInline
  static void end(long thread, long slot) {
    UNSAFE.storeFence();
    // The count is rounded up, since an exception may have ended begin before it was made odd.
    UNSAFE.putInt(null, slot + BUSY, getInt(slot + BUSY) + 1 & -2);
    UNSAFE.storeFence();
    UNSAFE.putLong(null, thread + HOLDER, 0);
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
