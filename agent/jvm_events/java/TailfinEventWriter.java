package java.lang;

import static java.lang.TailfinEvents.constant;

import java.util.concurrent.ConcurrentHashMap;
import jdk.internal.event.Event;
import jdk.internal.misc.Unsafe;
import jdk.jfr.Enabled;
import jdk.jfr.EventType;
import jdk.jfr.internal.JVM;

/**
 * Times and writes events. The class is initialized when the first event is used.
 *
 * <p>Times are kept where JFR keeps them and on JFR's clock, so it does not matter which of us has
 * stored one.
 */
final class TailfinEventWriter extends ClassValue<TailfinEventType> {
  static {
    if (!TailfinEvents.connect()) throw new LinkageError("this JVM has no JFR clock");
  }

  static final Unsafe UNSAFE = Unsafe.getUnsafe();
  static final boolean CAN_WRITE = constant("can write") != 0;
  static final double TICKS_IN_NANOSECOND = constant("ticks in a second") / 1e9;
  static final long TYPE = constant("JavaType::type");
  static final long TYPE_ID = constant("EventType::id");

  private static final boolean IS_CLOCK_COSTLY = constant("JfrClock::is_costly") != 0;
  private static final double CLOCK_SCALE = Double.longBitsToDouble(constant("JfrClock::scale"));
  private static final long CLOCK_OFFSET = constant("JfrClock::offset");
  private static final long CLOCK_GOOD_UNTIL = constant("JfrClock::good_until");
  private static final long LIVE = constant("Stream::live");
  private static final long HEADER = constant("Stream::header");
  private static final long EPOCH = constant("Header::epoch");
  private static final long OS_THREAD = constant("JavaThread::osthread");
  private static final long PTHREAD = constant("OSThread::pthread_id");
  private static final long CURRENT_THREAD = constant("pthread::current_thread");
  private static final long STREAM = constant("ThreadState::stream");
  private static final long SLOT = constant("ThreadState::slot");
  private static final long CURSOR = constant("ThreadState::cursor");
  private static final long END = constant("ThreadState::end");
  private static final long BLOCK = constant("ThreadState::block");
  private static final long LANE_EPOCH = constant("ThreadState::epoch");
  private static final long BUSY = constant("ThreadSlot::busy");
  private static final long STATE = constant("ThreadSlot::state");
  private static final long COMMITTED = constant("BlockHeader::committed");
  private static final long TAG = constant("EventType::tag");
  private static final long ENABLED = constant("EventType::enabled");
  private static final long TRIGGERS = constant("EventType::triggers");
  private static final long NULL_STRING = constant("kNullString");

  private static final long VM_THREAD = UNSAFE.objectFieldOffset(Thread.class, "eetop");
  private static final long STRING_BYTES = UNSAFE.objectFieldOffset(String.class, "value");
  private static final long STRING_CODER = UNSAFE.objectFieldOffset(String.class, "coder");
  private static final long FIRST_BYTE = firstByteOffset();

  private static final int FIRST_FIELD = 24;
  // Longer text goes to the agent, which stores it once however often it comes.
  private static final int LONGEST_TEXT = 255;
  private static final long BEYOND_ASCII = 0x8080808080808080L;

  private static final TailfinEventWriter TYPES = new TailfinEventWriter();
  private static final ConcurrentHashMap<String, Long> SWITCHES = new ConcurrentHashMap<>();

  @Override
  protected TailfinEventType computeValue(Class<?> source) {
    return new TailfinEventType(source);
  }

  /** Null unless events of this class are being recorded. */
  static TailfinEventType typeIfOn(Class<?> source) {
    if (liveStream() == 0) return null;
    TailfinEventType type = TYPES.get(source);
    return (type.isReady || type.prepare()) && isOn(type.address) ? type : null;
  }

  // An EventType does not tell its class, so a type without fields stands in.
  static boolean isTypeOn(Object target) {
    EventType type = (EventType) target;
    String name = type.getName();
    if (liveStream() == 0 || name.startsWith("jdk.")) return false;
    Long address = SWITCHES.get(name);
    if (address == null) {
      Enabled enabled = type.getAnnotation(Enabled.class);
      boolean isOn = enabled == null || enabled.value();
      long handle = TailfinEvents.define(new String[] {name, ""}, "", null, null, false, isOn);
      if (handle == 0) return false;
      SWITCHES.put(name, address = getLong(handle + TYPE));
    }
    return isOn(address);
  }

  static void begin(TailfinEventType type, Object event) {
    UNSAFE.putLong(event, type.startOffset, now());
  }

  static void end(TailfinEventType type, Object event) {
    long start = UNSAFE.getLong(event, type.startOffset);
    UNSAFE.putLong(event, type.durationOffset, start == 0 ? 0 : Math.max(now() - start, 1));
  }

  // JFR's throttling leaves marks in the top two bits.
  static long duration(TailfinEventType type, Object event) {
    return UNSAFE.getLong(event, type.durationOffset) << 2 >> 2;
  }

  static void commit(TailfinEventType type, Object event) {
    long start = UNSAFE.getLong(event, type.startOffset);
    long end = start == 0 ? start = now() : endOf(type, event, start);
    if (end - start < type.threshold) return;
    Thread thread = Thread.currentThread();
    long vmThread = UNSAFE.getLong(thread, VM_THREAD); // A virtual thread has none.
    if (vmThread == 0 || type.fields == null || !tryWrite(vmThread, type, event, start, end)) {
      TailfinEvents.emit(type.handle, event, start, end, vmThread == 0 ? thread : null);
    }
  }

  private static long now() {
    return IS_CLOCK_COSTLY ? TailfinEvents.estimateTime() : JVM.counterTime();
  }

  private static long endOf(TailfinEventType type, Object event, long start) {
    long duration = duration(type, event);
    if (duration != 0) return start + duration;
    // If JFR records the event too, the start is its own reading, and no estimate.
    return Math.max(((Event) event).isEnabled() ? JVM.counterTime() : now(), start);
  }

  // The twin of Writer::EmitQuickly, for the same usual case: all is announced, the block has room
  // and nothing watches the event. The fences only hold the compiler back, as they do there.
  private static boolean tryWrite(
      long vmThread, TailfinEventType type, Object event, long start, long end) {
    long thread = getLong(getLong(getLong(vmThread + OS_THREAD) + PTHREAD) + CURRENT_THREAD);
    long stream = liveStream();
    if (thread == 0 || getLong(thread + STREAM) != stream) return false;
    if (end > getLong(CLOCK_GOOD_UNTIL)) return false;
    long slot = getLong(thread + SLOT);
    int idle = getInt(slot + BUSY);
    if ((idle & 1 | getInt(slot + STATE) | getInt(type.address + TRIGGERS)) != 0) return false;
    UNSAFE.putInt(null, slot + BUSY, idle + 1);
    try {
      UNSAFE.storeFence();
      long epoch = getLong(getLong(stream + HEADER) + EPOCH);
      if (epoch != getLong(thread + LANE_EPOCH) || epoch != getLong(type.address + TAG)) {
        return false;
      }
      long record = getLong(thread + CURSOR);
      long next = putFields(record, getLong(thread + END), type.fields, event);
      if (next == 0) return false;
      UNSAFE.putLong(null, record, next - record | (long) type.id << 32);
      long offset = getLong(CLOCK_OFFSET);
      UNSAFE.putLong(null, record + 8, (long) (start * CLOCK_SCALE) + offset);
      UNSAFE.putLong(null, record + 16, (long) (end * CLOCK_SCALE) + offset);
      UNSAFE.putLong(null, thread + CURSOR, next);
      long block = getLong(thread + BLOCK);
      UNSAFE.storeFence();
      UNSAFE.putInt(null, block + COMMITTED, (int) (next - block));
      UNSAFE.storeFence();
      return true;
    } finally {
      UNSAFE.putInt(null, slot + BUSY, idle + 2);
    }
  }

  // Gives the end of the record, or 0 if the agent must write it.
  private static long putFields(long record, long limit, int[] fields, Object event) {
    long word = record + FIRST_FIELD;
    long text = word + 8L * fields.length;
    if (text > limit) return 0;
    for (int field : fields) {
      long offset = field >>> 8;
      long value;
      if ((byte) field != 'L') {
        value = bitsOf(event, offset, (byte) field);
      } else {
        Object string = UNSAFE.getReference(event, offset);
        value = string == null ? NULL_STRING : putText(text, limit, (String) string);
        if (value < 0) return 0;
        if (string != null) text += value;
      }
      UNSAFE.putLong(null, word, value);
      word += 8;
    }
    return text + 7 & -8;
  }

  // The daemon cuts a word down to the width of its field.
  private static long bitsOf(Object event, long offset, int kind) {
    if (kind == 'J') return UNSAFE.getLong(event, offset);
    if (kind == 'I') return UNSAFE.getInt(event, offset);
    if (kind == 'B') return UNSAFE.getByte(event, offset);
    if (kind == 'S') return UNSAFE.getShort(event, offset);
    return Double.doubleToRawLongBits(UNSAFE.getFloat(event, offset));
  }

  // Gives the length of short ASCII text; -1 for any other, or for want of room.
  private static long putText(long at, long limit, String string) {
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

  // The field's type differs between JDKs.
  private static long firstByteOffset() {
    try {
      return Unsafe.class.getField("ARRAY_BYTE_BASE_OFFSET").getLong(null);
    } catch (ReflectiveOperationException error) {
      throw new LinkageError(error.toString());
    }
  }

  private static boolean isOn(long type) {
    return UNSAFE.getByteVolatile(null, type + ENABLED) != 0;
  }

  // Volatile, or a compiled loop might never see that recording has begun.
  private static long liveStream() {
    return getLong(UNSAFE.getLongVolatile(null, LIVE));
  }

  static long getLong(long address) {
    return UNSAFE.getLong(null, address);
  }

  static int getInt(long address) {
    return UNSAFE.getInt(null, address);
  }
}
