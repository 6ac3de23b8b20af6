package java.lang;

import static java.lang.TailfinEventStream.UNSAFE;

import java.lang.annotation.Annotation;
import java.lang.annotation.AnnotationFormatError;
import java.lang.reflect.AnnotatedElement;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.security.PrivilegedAction;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Description;
import jdk.jfr.Enabled;
import jdk.jfr.Event;
import jdk.jfr.Label;
import jdk.jfr.Name;
import jdk.jfr.Registered;
import jdk.jfr.StackTrace;
import jdk.jfr.Threshold;
import jdk.jfr.Timespan;
import jdk.jfr.Timestamp;
import jdk.jfr.Unsigned;

/**
 * What an event class declares, read by JFR's rules. Only the class refers to this object, so its
 * loader can still be collected.
 */
final class TailfinEventType implements PrivilegedAction<Void> {
  private static final int MOST_FIELDS = 64;
  private static final Class<?>[] FIELD_TYPES = {
    boolean.class, byte.class, short.class, char.class, int.class, long.class, float.class,
    double.class, String.class, Class.class, Thread.class
  };
  // For each of those: the letter that the agent knows it by, and the same if it is @Unsigned.
  private static final String KINDS = "ZBSCIJFDLKT";
  private static final String UNSIGNED_KINDS = "ZbsCijFDLKT";
  // Reflection can run a class loader, and that can commit an event.
  private static final ThreadLocal<TailfinEventType> PREPARING = new ThreadLocal<>();
  // The copies of TailfinEventWriter, by layout. They stay, and refer to no class.
  private static final ConcurrentHashMap<String, Class<?>> WRITERS = new ConcurrentHashMap<>();

  final Class<?> source;
  // Its store publishes the fields below. Two threads may both prepare, to the same effect.
  volatile TailfinEventHandler writer;
  long handle;
  long address; // Of the agent's EventType.
  long header; // Of its records, but for their size.
  long startOffset;
  long durationOffset;
  long threshold; // In JFR's ticks.
  int[] fields; // An offset and a letter of KINDS each; null if only the agent can write them.
  TailfinEventTexts texts; // Null if its strings are read by their offsets too.

  private volatile boolean isRefused;
  private volatile Field registration; // JFR sets it when the class is registered.

  TailfinEventType(Class<?> source) {
    this.source = source;
  }

  /** The type for which this thread is making a writer. */
  static TailfinEventType preparing() {
    return PREPARING.get();
  }

  /** Gives the writer, or null if there can be none yet. */
  @SuppressWarnings("removal")
  TailfinEventHandler prepare() {
    if (isRefused || awaitsRegistration() || preparing() != null) return null;
    PREPARING.set(this);
    try {
      if (System.getSecurityManager() == null) {
        run();
      } else {
        java.security.AccessController.doPrivileged(this);
      }
    } catch (RuntimeException | LinkageError | AnnotationFormatError error) {
      isRefused = true;
      TailfinEvents.notice(source.getName().concat(" is not recorded"), error.toString());
    } finally {
      PREPARING.remove();
    }
    return writer;
  }

  @Override
  public Void run() {
    findAddedFields();
    if (awaitsRegistration()) return null;
    Threshold least = source.getAnnotation(Threshold.class);
    double nanoseconds = least != null ? nanosecondsOf(least.value()) : 0;
    threshold =
        nanoseconds > 0
            ? (long) (nanoseconds * TailfinEventClock.JFR_TICKS_IN_NANOSECOND)
            : Long.MIN_VALUE;
    define();
    address = TailfinEventStream.getLong(handle + TailfinEventStream.TYPE);
    header = (long) TailfinEventStream.getInt(address + TailfinEventStream.TYPE_ID) << 32;
    // Not at the first commit, where a failure would reach the application.
    UNSAFE.ensureClassInitialized(TailfinEventClock.class);
    writer = newWriter();
    return null;
  }

  // Without a lock: defining a class runs the code of other agents.
  private TailfinEventHandler newWriter() {
    // The JIT can inline the reading of texts only in a writer that serves one class.
    Object[] layout = {startOffset, durationOffset, fields, texts != null ? source.getName() : ""};
    String key = Arrays.deepToString(layout);
    Class<?> copy = WRITERS.get(key);
    if (copy == null) copy = TailfinEvents.copyWriter();
    // This initializes a new copy, which then takes its constants from this type.
    TailfinEventHandler made = (TailfinEventHandler) TailfinEventStream.allocate(copy);
    if (made == null) return null;
    WRITERS.putIfAbsent(key, copy);
    made.type = this;
    return made;
  }

  // The JVM adds them to every event class as it loads.
  private void findAddedFields() {
    Registered registered = source.getAnnotation(Registered.class);
    for (Field field : source.getDeclaredFields()) {
      if (!field.isSynthetic()) continue;
      String name = field.getName();
      if (name.equals("startTime")) startOffset = UNSAFE.objectFieldOffset(field);
      if (name.equals("duration")) durationOffset = UNSAFE.objectFieldOffset(field);
      if ((name.equals("eventHandler") || name.equals("eventConfiguration"))
          && registered != null
          && !registered.value()) {
        field.setAccessible(true);
        registration = field;
      }
    }
    if (startOffset == 0 || durationOffset == 0) {
      throw new IllegalArgumentException("the JVM does not take it for an event class");
    }
  }

  private boolean awaitsRegistration() {
    try {
      return registration != null && registration.get(null) == null;
    } catch (IllegalAccessException impossible) {
      return false;
    }
  }

  private void define() {
    String name = nameOf(source, source.getName());
    Label label = source.getAnnotation(Label.class);
    List<String> names = new ArrayList<>();
    List<String> notes = new ArrayList<>();
    Collections.addAll(names, name, label != null ? label.value() : "");
    Collections.addAll(notes, "", Name.class.getName(), name);
    addNotes(notes, "", source);

    Field[] recorded = recordedFields();
    StringBuilder kinds = new StringBuilder();
    int[] reads = new int[recorded.length];
    StackTrace stack = source.getAnnotation(StackTrace.class);
    boolean hasStack = stack == null || stack.value();
    boolean isPlain = TailfinEventStream.CAN_WRITE && !hasStack;
    for (int index = 0; index < recorded.length; index++) {
      Field field = recorded[index];
      int kind = kindOf(field);
      names.add(nameOf(field, field.getName()));
      addNotes(notes, nameOf(field, field.getName()), field);
      kinds.append((field.isAnnotationPresent(Unsigned.class) ? UNSIGNED_KINDS : KINDS).charAt(kind));
      reads[index] = (int) UNSAFE.objectFieldOffset(field) << 8 | KINDS.charAt(kind);
      isPlain &= field.getType().isPrimitive() || field.getType() == String.class;
    }

    Enabled enabled = source.getAnnotation(Enabled.class);
    long defined =
        TailfinEvents.define(
            names.toArray(new String[0]),
            kinds.toString(),
            recorded,
            notes.toArray(new String[0]),
            hasStack,
            enabled == null || enabled.value());
    if (defined == 0) {
      throw new IllegalArgumentException("there are too many event types, or a name is too long");
    }
    handle = defined;
    fields = isPlain ? reads : null;
    if (isPlain && TailfinEventStream.NEEDS_TEXTS && reads.length <= TailfinEventWriter.UNROLLED) {
      texts = TailfinEventTexts.of(source, recorded);
    }
  }

  // The class's own come first. Those of its ancestors count unless they are private or hidden.
  private Field[] recordedFields() {
    List<Field> recorded = new ArrayList<>();
    Set<String> names = new HashSet<>();
    for (Class<?> owner = source; owner != Event.class && owner != null; owner = owner.getSuperclass()) {
      int leftOut = Modifier.STATIC | Modifier.TRANSIENT | (owner != source ? Modifier.PRIVATE : 0);
      for (Field field : owner.getDeclaredFields()) {
        if ((field.getModifiers() & leftOut) == 0
            && kindOf(field) >= 0
            && names.add(nameOf(field, field.getName()))) {
          recorded.add(field);
        }
      }
    }
    if (recorded.size() > MOST_FIELDS) {
      TailfinEvents.notice(source.getName().concat(" is cut short"), "64 fields are the most");
      recorded = recorded.subList(0, MOST_FIELDS);
    }
    return recorded.toArray(new Field[0]);
  }

  private static int kindOf(Field field) {
    int kind = FIELD_TYPES.length - 1;
    while (kind >= 0 && FIELD_TYPES[kind] != field.getType()) kind--;
    return kind;
  }

  // The JDK reads no file that has a name which Java does not allow.
  private static String nameOf(AnnotatedElement element, String declared) {
    Name annotation = element.getAnnotation(Name.class);
    String name = annotation != null ? annotation.value() : "";
    boolean startsWord = true;
    for (char letter : name.toCharArray()) {
      boolean isDot = letter == '.' && element instanceof Class;
      boolean fits =
          startsWord
              ? Character.isJavaIdentifierStart(letter)
              : isDot || Character.isJavaIdentifierPart(letter);
      if (!fits) return declared;
      startsWord = isDot;
    }
    return startsWord ? declared : name;
  }

  // The daemon keeps those that it knows.
  private static void addNotes(List<String> notes, String owner, AnnotatedElement element) {
    for (Annotation annotation : element.getAnnotations()) {
      String name = annotation.annotationType().getName();
      if (!name.startsWith("jdk.jfr.") || annotation instanceof Name) continue;
      for (String value : valuesOf(annotation)) Collections.addAll(notes, owner, name, value);
    }
  }

  private static String[] valuesOf(Annotation annotation) {
    if (annotation instanceof Category) return ((Category) annotation).value();
    String value = "";
    if (annotation instanceof Label) value = ((Label) annotation).value();
    if (annotation instanceof Description) value = ((Description) annotation).value();
    if (annotation instanceof DataAmount) value = ((DataAmount) annotation).value();
    if (annotation instanceof Timespan) value = ((Timespan) annotation).value();
    if (annotation instanceof Timestamp) value = ((Timestamp) annotation).value();
    // No public method gives an application JFR's ticks, so such a number is only a number.
    boolean isTicks = annotation instanceof Timespan || annotation instanceof Timestamp;
    return isTicks && value.equals(Timespan.TICKS) ? new String[0] : new String[] {value};
  }

  // Text that is no time span, as "20" is none, counts as 0.
  private static double nanosecondsOf(String text) {
    if (text.equals("infinity")) return Double.POSITIVE_INFINITY;
    String[] units = {"ns", "us", "ms", "s", "m", "h", "d"};
    double[] sizes = {1, 1e3, 1e6, 1e9, 60e9, 3600e9, 86400e9};
    for (int index = 0; index < units.length; index++) {
      if (!text.endsWith(units[index])) continue;
      String number = text.substring(0, text.length() - units[index].length());
      try {
        return Long.parseLong(number.trim()) * sizes[index];
      } catch (NumberFormatException malformed) {
        break;
      }
    }
    return 0;
  }
}
