package harm;

final class Said extends jdk.jfr.Event {
  String text;
}
