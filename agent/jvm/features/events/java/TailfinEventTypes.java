package java.lang;

import static java.lang.TailfinEventStream.isOn;
import static java.lang.TailfinEventStream.isRecording;
import static java.lang.TailfinEvents.IDLE;

import java.util.concurrent.ConcurrentHashMap;
import jdk.jfr.Enabled;
import jdk.jfr.EventType;

/** Finds the type of an event class, and tells whether it is being recorded. */
final class TailfinEventTypes extends ClassValue<TailfinEventType> {
  private static final TailfinEventTypes TYPES = new TailfinEventTypes();
  private static final ConcurrentHashMap<String, Long> SWITCHES = new ConcurrentHashMap<>();

  @Override
  protected TailfinEventType computeValue(Class<?> source) {
    return new TailfinEventType(source);
  }

  /** The idle one, unless events of this class are being recorded. */
  static TailfinEventHandler handlerOf(Class<?> source) {
    if (!isRecording()) return IDLE;
    TailfinEventType type = TYPES.get(source);
    TailfinEventHandler writer = type.writer;
    if (writer == null) writer = type.prepare();
    return writer != null && isOn(type.address) ? writer : IDLE;
  }

  // An EventType does not tell its class, so a type without fields stands in.
  static boolean isTypeOn(Object target) {
    EventType type = (EventType) target;
    String name = type.getName();
    if (!isRecording() || name.startsWith("jdk.")) return false;
    Long address = SWITCHES.get(name);
    if (address == null) {
      Enabled enabled = type.getAnnotation(Enabled.class);
      boolean isOn = enabled == null || enabled.value();
      long handle = TailfinEvents.define(new String[] {name, ""}, "", null, null, false, isOn);
      if (handle == 0) return false;
      SWITCHES.put(name, address = TailfinEventStream.getLong(handle + TailfinEventStream.TYPE));
    }
    return isOn(address);
  }
}
