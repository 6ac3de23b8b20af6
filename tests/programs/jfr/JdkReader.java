import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Collectors;
import jdk.jfr.AnnotationElement;
import jdk.jfr.EventType;
import jdk.jfr.SettingDescriptor;
import jdk.jfr.Timespan;
import jdk.jfr.Timestamp;
import jdk.jfr.Unsigned;
import jdk.jfr.ValueDescriptor;
import jdk.jfr.consumer.RecordedClass;
import jdk.jfr.consumer.RecordedClassLoader;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedMethod;
import jdk.jfr.consumer.RecordedObject;
import jdk.jfr.consumer.RecordedStackTrace;
import jdk.jfr.consumer.RecordedThread;
import jdk.jfr.consumer.RecordingFile;

/**
 * Says what the JDK's reader finds in each file named: in FILE.shallow, a line of JSON for each
 * event in the shape of `tailfin print --json`; in FILE.deep, one with every field of every
 * constant, and then one with the annotations and settings of each type.
 */
public final class JdkReader {
  private static final DateTimeFormatter TIME =
      DateTimeFormatter.ofPattern("uuuu-MM-dd'T'HH:mm:ss.SSSSSSSSSX").withZone(ZoneOffset.UTC);
  private static final Set<String> STANDARD = Set.of("startTime", "duration", "stackTrace");

  private final boolean deep;
  private final Set<Object> path = Collections.newSetFromMap(new IdentityHashMap<>());
  private final Map<Object, String> digests = new IdentityHashMap<>();

  private JdkReader(boolean deep) {
    this.deep = deep;
  }

  public static void main(String[] files) throws IOException {
    for (String file : files) {
      List<RecordedEvent> events = RecordingFile.readAllEvents(Paths.get(file));
      new JdkReader(false).write(events, file + ".shallow");
      new JdkReader(true).write(events, file + ".deep");
    }
  }

  private void write(List<RecordedEvent> events, String file) throws IOException {
    try (PrintStream out =
        new PrintStream(Files.newOutputStream(Paths.get(file)), false, StandardCharsets.UTF_8)) {
      Map<String, EventType> types = new TreeMap<>();
      for (RecordedEvent event : events) {
        types.put(event.getEventType().getName(), event.getEventType());
        out.println(describe(event));
      }
      if (deep) {
        types.values().forEach(type -> out.println(describe(type)));
      }
    }
  }

  private String describe(RecordedEvent event) {
    String threadField = event.hasField("eventThread") ? "eventThread" : "sampledThread";
    RecordedThread thread = event.hasField(threadField) ? event.getThread(threadField) : null;
    Map<String, String> fields = new TreeMap<>();
    for (ValueDescriptor field : event.getFields()) {
      if (!STANDARD.contains(field.getName()) && !field.getName().equals(threadField)) {
        fields.put(field.getName(), field(event, field));
      }
    }
    Map<String, String> line = new TreeMap<>();
    line.put("type", quote(event.getEventType().getName()));
    line.put("time", quote(TIME.format(event.getStartTime())));
    line.put("duration", "" + Math.max(event.getDuration().toNanos(), 0));
    line.put("tid", "" + (thread == null ? 0 : thread.getLong("osThreadId")));
    line.put("thread", value(thread));
    line.put("fields", object(fields));
    RecordedStackTrace stack = event.getStackTrace();
    line.put("stack", stack == null ? "[]" : value(stack));
    if (stack != null && stack.isTruncated()) {
      line.put("truncated", "true");
    }
    return object(line);
  }

  private String field(RecordedObject owner, ValueDescriptor field) {
    String name = field.getName();
    Object value = owner.getValue(name);
    if (value instanceof Number && !(value instanceof Float) && !(value instanceof Double)) {
      if (field.getAnnotation(Timespan.class) != null) {
        Duration span = owner.getDuration(name);
        boolean forever = span.getSeconds() > Long.MAX_VALUE / 1_000_000_000;
        boolean missing = span.getSeconds() < Long.MIN_VALUE / 1_000_000_000;
        return missing ? "null" : "" + (forever ? Long.MAX_VALUE : span.toNanos());
      }
      if (field.getAnnotation(Timestamp.class) != null) {
        Instant time = owner.getInstant(name);
        return time.equals(Instant.MIN) ? "null" : quote(TIME.format(time));
      }
      if (field.getAnnotation(Unsigned.class) != null) {
        return Long.toUnsignedString(owner.getLong(name));
      }
    }
    return value(value);
  }

  private String value(Object value) {
    if (value instanceof String || value instanceof Character) {
      return quote(value.toString());
    }
    if (value instanceof Float || value instanceof Double) {
      return Double.isFinite(((Number) value).doubleValue()) ? value.toString() : "null";
    }
    if (value instanceof Object[]) {
      List<String> elements = new ArrayList<>();
      for (Object element : (Object[]) value) {
        elements.add(value(element));
      }
      return "[" + String.join(",", elements) + "]";
    }
    if (!(value instanceof RecordedObject)) {
      return String.valueOf(value);
    }
    RecordedObject object = (RecordedObject) value;
    if (!deep && object instanceof RecordedStackTrace) {
      RecordedStackTrace stack = (RecordedStackTrace) object;
      return value(stack.getFrames().stream().map(frame -> name(frame.getMethod())).toArray());
    }
    if (!deep && name(object) != null) {
      return quote(name(object));
    }
    if (!deep || name(object) == null) {
      return structure(object);
    }
    // Constants are used so often that their text would fill gigabytes.
    if (!digests.containsKey(object)) {
      digests.put(object, quote(name(object) + " #" + structure(object).hashCode()));
    }
    return digests.get(object);
  }

  private String structure(RecordedObject object) {
    if (!path.add(object)) {
      return "null";
    }
    Map<String, String> fields = new TreeMap<>();
    for (ValueDescriptor field : object.getFields()) {
      boolean isClassName = object instanceof RecordedClass && field.getName().equals("name");
      String text = isClassName ? quote(name(object)) : field(object, field);
      // Older formats lack some fields, and a blank one says no more than a missing one.
      if (!deep || !Set.of("null", "false", "\"\"").contains(text)) {
        fields.put(field.getName(), text);
      }
    }
    path.remove(object);
    return object(fields);
  }

  /** What Tailfin calls a constant; null for a plain structure. */
  private static String name(RecordedObject object) {
    if (object instanceof RecordedThread) {
      RecordedThread thread = (RecordedThread) object;
      boolean isJava = thread.getLong("javaThreadId") != 0;
      return orEmpty(isJava ? thread.getJavaName() : thread.getOSName());
    }
    if (object instanceof RecordedClass) {
      return orEmpty(object.getString("name")).replace('/', '.');
    }
    if (object instanceof RecordedMethod) {
      RecordedMethod method = (RecordedMethod) object;
      boolean isNative = method.getDescriptor().endsWith(")L;");
      return (isNative ? "" : name(method.getType()) + ".") + method.getName();
    }
    if (object instanceof RecordedClassLoader) {
      RecordedClassLoader loader = (RecordedClassLoader) object;
      boolean unnamed = orEmpty(loader.getName()).isEmpty() && loader.getType() != null;
      return unnamed ? name(loader.getType()) : orEmpty(loader.getName());
    }
    if (object == null) {
      return "[unknown]";
    }
    boolean isPackage =
        object.hasField("exported") || object.hasField("name") && object.getFields().size() == 1;
    boolean isModule = object.hasField("location") && object.hasField("version");
    String name = isPackage || isModule ? orEmpty(object.getString("name")) : null;
    return isPackage ? name.replace('/', '.') : name;
  }

  private String describe(EventType type) {
    Map<String, String> parts = new TreeMap<>();
    parts.put("type", quote(type.getName()));
    parts.put("annotations", annotations(type.getAnnotationElements()));
    for (ValueDescriptor field : type.getFields()) {
      parts.put("field " + field.getName(), annotations(field.getAnnotationElements()));
    }
    for (SettingDescriptor setting : type.getSettingDescriptors()) {
      parts.put("setting " + setting.getName() + "=" + setting.getDefaultValue(),
          annotations(setting.getAnnotationElements()));
    }
    return object(parts);
  }

  private String annotations(List<AnnotationElement> annotations) {
    return quote(annotations.stream()
        .map(a -> a.getTypeName() + value(a.getValues().toArray())
            + a.getAnnotationElements().size())
        .sorted()
        .collect(Collectors.joining(" ")));
  }

  private static String orEmpty(String text) {
    return text == null ? "" : text;
  }

  private static String object(Map<String, String> members) {
    return members.entrySet().stream()
        .map(member -> quote(member.getKey()) + ":" + member.getValue())
        .collect(Collectors.joining(",", "{", "}"));
  }

  private static String quote(String text) {
    StringBuilder quoted = new StringBuilder("\"");
    for (char c : text.toCharArray()) {
      if (c < ' ' || c == '"' || c == '\\') {
        quoted.append(String.format("\\u%04x", (int) c));
      } else {
        quoted.append(c);
      }
    }
    return quoted.append('"').toString();
  }
}
