package java.lang;

import static java.lang.TailfinEventClock.jfrNow;
import static java.lang.TailfinEventClock.streamNow;
import static java.lang.TailfinEventClock.toStream;
import static java.lang.TailfinEventStream.FIRST_FIELD;
import static java.lang.TailfinEventStream.NULL_STRING;
import static java.lang.TailfinEventStream.UNSAFE;

import jdk.internal.event.Event;
import jdk.internal.vm.annotation.ForceInline;
import jdk.internal.vm.annotation.Stable;
import jdk.jfr.internal.JVM;

/**
 * Times and writes events. This is a template: the JVM gets a copy, under another name, for each
 * layout of event class, so that the places of the fields are constants to the JIT.
 *
 * <p>An event is passed only to methods that must be inlined, so the JIT need not allocate it.
 *
 * <p>Times are kept where JFR keeps them and on JFR's clock, so it does not matter which of us has
 * stored one.
 */
final class TailfinEventWriter extends TailfinEventHandler {
  // The fields beyond these are read in a loop, for which the event must exist.
  static final int UNROLLED = 8;

  private static final long START = TailfinEventType.preparing().startOffset;
  private static final long DURATION = TailfinEventType.preparing().durationOffset;
  @Stable private static final int[] FIELDS = TailfinEventType.preparing().fields;
  private static final int COUNT = FIELDS != null ? FIELDS.length : -1;
  private static final boolean HAS_TEXTS = TailfinEventType.preparing().texts != null;

  @Override
  @ForceInline
  public void begin(Object event) {
    if (isOwn(event)) UNSAFE.putLong(event, START, jfrNow());
  }

  @Override
  @ForceInline
  public void end(Object event) {
    if (!isOwn(event)) return;
    long start = UNSAFE.getLong(event, START);
    UNSAFE.putLong(event, DURATION, start == 0 ? 0 : Math.max(jfrNow() - start, 1));
  }

  @Override
  @ForceInline
  public boolean shouldCommit(Object event, boolean answer) {
    return answer || isOwn(event) && durationOf(event) >= type.threshold;
  }

  @Override
  @ForceInline
  public void commit(Object event) {
    if (!isOwn(event)) return;
    long begun = UNSAFE.getLong(event, START);
    // The end comes first, since it may renew the line between the clocks.
    long end = begun == 0 ? streamNow() : endOf(event, begun);
    long start = begun == 0 ? end : Math.min(toStream(begun), end);
    if (type.threshold > 0 && end - start < type.threshold * TailfinEventClock.SCALE) return;
    if (COUNT >= 0 && tryWrite(event, start, end)) return;
    boolean mayNotExist = COUNT >= 0 && COUNT <= UNROLLED;
    TailfinEventStream.emit(type, mayNotExist ? copyOf(event) : event, start, end);
  }

  // Any code can call a handler, with any object.
  @ForceInline
  private boolean isOwn(Object event) {
    return event.getClass() == type.source;
  }

  // JFR's throttling leaves marks in the top two bits.
  @ForceInline
  private static long durationOf(Object event) {
    return UNSAFE.getLong(event, DURATION) << 2 >> 2;
  }

  @ForceInline
  private static long endOf(Object event, long begun) {
    long duration = durationOf(event);
    if (duration != 0) return toStream(begun + duration);
    // If JFR records the event too, the start is its own reading and no estimate.
    return ((Event) event).isEnabled() ? toStream(JVM.counterTime()) : streamNow();
  }

  // The twin of EmitQuickly in agent/core/quick_emit.cpp, for the same usual case: everything is
  // announced, the block has room and nothing watches the event.
  @ForceInline
  private boolean tryWrite(Object event, long start, long end) {
    long thread = TailfinEventStream.currentThread();
    if (thread == 0) return false;
    long slot = TailfinEventStream.slotOf(thread);
    long address = type.address;
    if (!TailfinEventStream.mayBegin(thread, slot, address)) return false;
    try {
      TailfinEventStream.begin(thread, slot);
      if (!TailfinEventStream.isCurrent(thread, address)) return false;
      long record = TailfinEventStream.cursorOf(thread);
      long next = putFields(event, record + FIRST_FIELD, TailfinEventStream.limitOf(thread));
      if (next == 0) return false;
      TailfinEventStream.commit(thread, type.header, record, next + 7 & -8, start, end);
      return true;
    } finally {
      TailfinEventStream.end(thread, slot);
    }
  }

  // A word for each field, and then the texts. Gives their end, or 0 if the agent must write them.
  @ForceInline
  private long putFields(Object event, long words, long limit) {
    long text = words + 8L * COUNT;
    if (text > limit) return 0;
    text = putField(event, 0, words, text, limit);
    text = putField(event, 1, words, text, limit);
    text = putField(event, 2, words, text, limit);
    text = putField(event, 3, words, text, limit);
    text = putField(event, 4, words, text, limit);
    text = putField(event, 5, words, text, limit);
    text = putField(event, 6, words, text, limit);
    text = putField(event, 7, words, text, limit);
    for (int index = UNROLLED; index < COUNT; index++) {
      text = putField(event, index, words, text, limit);
    }
    return text;
  }

  @ForceInline
  private long putField(Object event, int index, long words, long text, long limit) {
    if (index >= COUNT || text == 0) return text;
    long offset = FIELDS[index] >>> 8;
    int kind = FIELDS[index] & 0xff;
    long word = words + 8L * index;
    if (kind != 'L') {
      UNSAFE.putLong(null, word, wordOf(event, offset, kind));
      return text;
    }
    String string = (String) textOf(event, index, offset);
    long size = string != null ? TailfinEventStream.putText(text, limit, string) : 0;
    UNSAFE.putLong(null, word, string != null ? size : NULL_STRING);
    return size >= 0 ? text + size : 0;
  }

  @ForceInline
  private Object textOf(Object event, int index, long offset) {
    TailfinEventTexts texts = HAS_TEXTS ? type.texts : null;
    return texts != null ? texts.read(event, index) : UNSAFE.getReference(event, offset);
  }

  // Each is read as what it is, or the JIT would not see the field in it.
  @ForceInline
  private static long wordOf(Object event, long offset, int kind) {
    if (kind == 'J') return UNSAFE.getLong(event, offset);
    if (kind == 'I') return UNSAFE.getInt(event, offset);
    if (kind == 'Z') return UNSAFE.getBoolean(event, offset) ? 1 : 0;
    if (kind == 'B') return UNSAFE.getByte(event, offset);
    if (kind == 'S') return UNSAFE.getShort(event, offset);
    if (kind == 'C') return UNSAFE.getChar(event, offset);
    return Double.doubleToRawLongBits(
        kind == 'F' ? UNSAFE.getFloat(event, offset) : UNSAFE.getDouble(event, offset));
  }

  // For the agent, which needs an object now and then. Null if the heap is full.
  @ForceInline
  private Object copyOf(Object event) {
    Object copy = TailfinEventStream.allocate(event.getClass());
    if (copy == null) return null;
    copyField(event, 0, copy);
    copyField(event, 1, copy);
    copyField(event, 2, copy);
    copyField(event, 3, copy);
    copyField(event, 4, copy);
    copyField(event, 5, copy);
    copyField(event, 6, copy);
    copyField(event, 7, copy);
    return copy;
  }

  @ForceInline
  private void copyField(Object event, int index, Object copy) {
    if (index >= COUNT) return;
    long offset = FIELDS[index] >>> 8;
    int kind = FIELDS[index] & 0xff;
    if (kind == 'L') {
      UNSAFE.putReference(copy, offset, textOf(event, index, offset));
    } else {
      setField(copy, offset, kind, wordOf(event, offset, kind));
    }
  }

  private static void setField(Object copy, long offset, int kind, long word) {
    if (kind == 'J' || kind == 'D') UNSAFE.putLong(copy, offset, word);
    if (kind == 'I') UNSAFE.putInt(copy, offset, (int) word);
    if (kind == 'S' || kind == 'C') UNSAFE.putShort(copy, offset, (short) word);
    if (kind == 'Z' || kind == 'B') UNSAFE.putByte(copy, offset, (byte) word);
    if (kind == 'F') UNSAFE.putFloat(copy, offset, (float) Double.longBitsToDouble(word));
  }
}
