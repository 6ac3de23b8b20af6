package java.lang;

/**
 * What rewritten code tells of its calls. This one does nothing; a class whose events are being
 * recorded has a TailfinEventWriter.
 */
public class TailfinEventHandler {
  TailfinEventType type; // A writer's. TailfinEventType.writer publishes it.

  TailfinEventHandler() {}

  public void begin(Object target) {}

  public void end(Object target) {}

  public void commit(Object target) {}

  public boolean shouldCommit(Object target, boolean answer) {
    return answer;
  }
}
