package events;

import java.util.Arrays;
import java.util.Collections;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.stream.Stream;
import jdk.jfr.AnnotationElement;
import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Description;
import jdk.jfr.Enabled;
import jdk.jfr.Event;
import jdk.jfr.EventFactory;
import jdk.jfr.EventType;
import jdk.jfr.FlightRecorder;
import jdk.jfr.Frequency;
import jdk.jfr.Label;
import jdk.jfr.MemoryAddress;
import jdk.jfr.Name;
import jdk.jfr.Percentage;
import jdk.jfr.Registered;
import jdk.jfr.StackTrace;
import jdk.jfr.Threshold;
import jdk.jfr.Timespan;
import jdk.jfr.Timestamp;
import jdk.jfr.Unsigned;
import jdk.jfr.ValueDescriptor;

/** Every way to declare and commit an event. The values are the same in every run. */
final class Catalog {
  @Name("app.Values")
  @Label("All Values")
  @Description("A field of each type")
  @Category({"Shop", "Tills"})
  @StackTrace(false)
  static class Values extends Event {
    boolean flag;
    byte tiny;
    short small;
    char letter;
    int medium;
    long large;
    float single;
    double precise;
    String text;
    String more = "more";
    @Unsigned byte unsignedTiny;
    @Unsigned short unsignedSmall;
    @Unsigned int unsignedMedium;
    transient int ignored = 1;
    int[] array = {};
    static int shared;
  }

  /** Few enough fields to be read one by one, and copied for the agent. */
  @Name("app.FewValues")
  @StackTrace(false)
  static class FewValues extends Event {
    boolean flag;
    byte tiny;
    short small;
    char letter;
    float single;
    double precise;
    private String before = "a second text";
    String text;
  }

  @Name("app.Units")
  static class Units extends Event {
    @Label("Size") @DataAmount long bytes = 4096;
    @DataAmount(DataAmount.BITS) @Frequency int rate = 9600;
    @Timespan(Timespan.MILLISECONDS) int wait = 5000;
    @Timespan(Timespan.SECONDS) long never = Long.MAX_VALUE;
    @Timespan long nanoseconds = 1234;
    @Timestamp long when = 1_700_000_000_123L;
    @Percentage float load = 0.25f;
    @MemoryAddress long address = 0x7f00_0000_1000L;
    @Name("renamed") @Description("Under another name") int original = 7;
  }

  @Name("app.References")
  static class References extends Event {
    Class<?> type;
    Thread thread;
  }

  @Category("Inherited")
  @StackTrace(false)
  abstract static class Base extends Event {
    protected int inherited = 1;
    private int secret = 2;
  }

  static class Parent extends Base {
    String name = "parent";
  }

  static class Child extends Parent {
    long own = 3;
  }

  @Name("app.Slow")
  @Threshold("20 ms")
  static class Slow extends Event {
    String how;
  }

  @Name("app.Never")
  @Threshold("1 h")
  static class Never extends Event {}

  @Name("app.Off")
  @Enabled(false)
  static class Off extends Event {}

  @Name("app.Unregistered")
  @Registered(false)
  static class Unregistered extends Event {
    boolean isRegistered;
  }

  interface Span {
    void commit();
  }

  @Name("app.Way")
  static class Way extends Event implements Span {
    String how;

    Way(String how) {
      this.how = how;
    }

    static void send(String how) {
      new Way(how).commit();
    }
  }

  /** No event, though it looks like one. */
  static class Transaction {
    int commits;

    void commit() {
      commits++;
    }

    boolean isEnabled() {
      return false;
    }
  }

  static class NeverLinked {}

  private Catalog() {}

  /** True once all the code here reaches a recorder. */
  static boolean isRecorded() {
    return new Way("").isEnabled();
  }

  static void commitAll() throws Exception {
    values();
    new Units().commit();
    references();
    new Parent().commit();
    new Child().commit();
    timed();
    switches();
    ways();
    lookAlikes();
  }

  /** Gives whether its type is enabled. */
  static boolean commitOff() {
    new Off().commit();
    return EventType.getEventType(Off.class).isEnabled();
  }

  private static void values() {
    String[] texts = {
      null, "", "a", "seven 7", "eight 88", "nine  999", "sixteen 16161616", "café", "\0\n\"",
      "ends beyond ASCII: é", "日本語 \ud83d\ude00", repeat('x', 255) + "\ud83d\ude00", repeat('y', 255),
      repeat('z', 5000)
    };
    long bits = 0;
    for (String text : texts) {
      Values event = new Values();
      event.flag = bits < 0;
      event.tiny = event.unsignedTiny = (byte) bits;
      event.small = event.unsignedSmall = (short) bits;
      event.letter = (char) ('A' + (bits & 0xfff));
      event.medium = event.unsignedMedium = (int) bits;
      event.large = bits;
      event.single = bits / 3f;
      event.precise = bits / 7d;
      event.text = text;
      event.commit();
      fewOf(event).commit();
      bits = bits * 31 + 0x9e3779b97f4a7c95L;
    }
  }

  private static FewValues fewOf(Values all) {
    FewValues few = new FewValues();
    few.flag = all.flag;
    few.tiny = all.tiny;
    few.small = all.small;
    few.letter = all.letter;
    few.single = all.single;
    few.precise = all.precise;
    few.text = all.text;
    return few;
  }

  private static String repeat(char letter, int count) {
    return String.join("", Collections.nCopies(count, String.valueOf(letter)));
  }

  private static void references() {
    Class<?>[] types = {
      null, String.class, Catalog.class, NeverLinked.class, int.class, int[].class, Way[][].class
    };
    Thread[] threads = {null, Thread.currentThread(), Commands.BYSTANDER};
    for (int index = 0; index < types.length; index++) {
      References event = new References();
      event.type = types[index];
      event.thread = threads[index % threads.length];
      event.commit();
    }
  }

  private static void timed() throws InterruptedException {
    Slow event = new Slow();
    event.begin();
    Thread.sleep(25);
    event.end();
    if (event.shouldCommit()) event.how = "ended";
    event.commit();

    event = new Slow();
    event.begin();
    Thread.sleep(25);
    event.how = "ended by its commit";
    event.commit();

    new Slow().commit();
    Never never = new Never();
    never.begin();
    never.end();
    if (never.shouldCommit()) Way.send("wrongly over its threshold");
    never.commit();
  }

  private static void switches() {
    if (new Off().isEnabled()) Way.send("wrongly enabled");
    commitOff();
    if (EventType.getEventType(Way.class).isEnabled()) Way.send("its type is enabled");
    Unregistered event = new Unregistered();
    event.commit();
    FlightRecorder.register(Unregistered.class);
    event.isRegistered = true;
    event.commit();
  }

  private static void ways() {
    Way.send("from its own class");
    Event plain = new Way("as an Event");
    plain.commit();
    Span span = new Way("through an interface");
    span.commit();
    Runnable bound = new Way("by a bound reference")::commit;
    bound.run();
    Stream.of(new Way("by an unbound reference")).filter(Event::isEnabled).forEach(Way::commit);
    BooleanSupplier should = new Way("")::shouldCommit;
    Consumer<String> lambda = how -> new Way(how).commit();
    if (should.getAsBoolean()) lambda.accept("in a lambda");

    EventFactory factory =
        EventFactory.create(
            Arrays.asList(new AnnotationElement(Name.class, "app.Dynamic")),
            Arrays.asList(new ValueDescriptor(int.class, "count")));
    Event dynamic = factory.newEvent();
    dynamic.set(0, 42);
    dynamic.commit();
  }

  private static void lookAlikes() {
    Transaction transaction = new Transaction();
    transaction.commit();
    Span reference = transaction::commit;
    reference.commit();
    if (transaction.commits != 2 || transaction.isEnabled()) throw new AssertionError();
  }
}
