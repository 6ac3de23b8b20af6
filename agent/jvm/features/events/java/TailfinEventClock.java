package java.lang;

import static java.lang.TailfinEvents.constant;

import jdk.internal.misc.Unsafe;
import jdk.internal.vm.annotation.ForceInline;
import jdk.jfr.internal.JVM;

/**
 * JFR's clock, which the fields of an event are on, and the stream's.
 * agent/jvm/features/events/jfr_clock.hpp has the line between them.
 */
final class TailfinEventClock {
  // Initializing that class calibrates the line.
  private static final Unsafe UNSAFE = TailfinEventStream.UNSAFE;

  static final double JFR_TICKS_IN_NANOSECOND = constant("ticks in a second") / 1e9;
  static final double SCALE = Double.longBitsToDouble(constant("JfrClock::scale"));

  private static final boolean IS_JFRS_COSTLY = constant("JfrClock::is_costly") != 0;
  private static final long OFFSET = constant("JfrClock::offset");
  private static final long GOOD_UNTIL = constant("JfrClock::good_until");

  private TailfinEventClock() {}

  @ForceInline
  static long streamNow() {
    return IS_JFRS_COSTLY ? TailfinEvents.readCycles() : toStream(JVM.counterTime());
  }

  /** It may be an estimate, good to a microsecond or two, that toStream leads back from. */
  @ForceInline
  static long jfrNow() {
    if (!IS_JFRS_COSTLY) return JVM.counterTime();
    long cycles = TailfinEvents.readCycles();
    long ticks = toJfr(cycles);
    return renewFor(ticks) ? toJfr(cycles) : ticks;
  }

  @ForceInline
  static long toStream(long jfrTicks) {
    renewFor(jfrTicks);
    return (long) (jfrTicks * SCALE) + UNSAFE.getLong(null, OFFSET);
  }

  @ForceInline
  private static long toJfr(long streamTicks) {
    return (long) ((streamTicks - UNSAFE.getLong(null, OFFSET)) * (1 / SCALE));
  }

  // The load pairs with the last store of JfrClock::Renew.
  @ForceInline
  private static boolean renewFor(long jfrTicks) {
    if (jfrTicks <= UNSAFE.getLongVolatile(null, GOOD_UNTIL)) return false;
    TailfinEvents.renewClock();
    return true;
  }
}
