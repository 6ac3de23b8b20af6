package events;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import jdk.jfr.AnnotationElement;
import jdk.jfr.EventType;
import jdk.jfr.ValueDescriptor;
import jdk.jfr.consumer.RecordedClass;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordedThread;
import jdk.jfr.consumer.RecordingFile;

/** Writes down what the JDK's reader finds of the catalog in a file, leaving out what varies. */
final class Listing {
  private static final List<String> STANDARD_FIELDS =
      Arrays.asList("startTime", "duration", "eventThread", "stackTrace");

  private Listing() {}

  static void write(String recording, String output) throws IOException {
    List<RecordedEvent> events = RecordingFile.readAllEvents(Paths.get(recording));
    events.removeIf(event -> !event.getEventType().getName().matches("(app|events)\\..*"));
    events.sort(Comparator.comparing(RecordedEvent::getEndTime));
    Set<String> types = new LinkedHashSet<>();
    List<String> lines = new ArrayList<>();
    for (RecordedEvent event : events) {
      types.add(describe(event.getEventType()));
      lines.add(describe(event));
    }
    lines.addAll(types);
    Files.write(Paths.get(output), lines);
  }

  private static List<ValueDescriptor> ownFields(EventType type) {
    List<ValueDescriptor> fields = new ArrayList<>(type.getFields());
    fields.removeIf(field -> STANDARD_FIELDS.contains(field.getName()));
    return fields;
  }

  private static String describe(EventType type) {
    StringBuilder text = new StringBuilder("type ").append(type.getName());
    text.append(Arrays.asList(type.getLabel(), type.getDescription(), type.getCategoryNames()));
    for (ValueDescriptor field : ownFields(type)) {
      text.append("\n  ").append(field.getTypeName()).append(' ').append(field.getName());
      for (AnnotationElement note : field.getAnnotationElements()) {
        if (note.getTypeName().equals("jdk.jfr.Name")) continue;
        text.append(" @").append(note.getTypeName()).append(note.getValues());
      }
    }
    return text.toString();
  }

  private static String describe(RecordedEvent event) {
    StringBuilder text = new StringBuilder(event.getEventType().getName());
    text.append(" on ").append(describe(event.getThread()));
    if (!event.getDuration().isZero()) {
      text.append(event.getDuration().toMillis() >= 24 ? " long" : " short");
    }
    for (ValueDescriptor field : ownFields(event.getEventType())) {
      text.append(' ').append(field.getName()).append('=');
      text.append(describe(event.<Object>getValue(field.getName())));
    }
    if (event.getStackTrace() == null) return text.toString();
    return event.getStackTrace().getFrames().stream()
        .filter(frame -> !frame.getMethod().isHidden())
        .map(Listing::describe)
        .collect(Collectors.joining(" < ", text + " at ", ""));
  }

  private static String describe(RecordedFrame frame) {
    return frame.getMethod().getName() + ':' + frame.getLineNumber();
  }

  private static String describe(Object value) {
    if (value instanceof RecordedClass) return ((RecordedClass) value).getName();
    if (value instanceof RecordedThread) return ((RecordedThread) value).getJavaName();
    return value instanceof String ? '"' + (String) value + '"' : String.valueOf(value);
  }
}
