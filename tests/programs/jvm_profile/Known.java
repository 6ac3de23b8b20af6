package profiled;

/** Code whose counts follow from its source. The tests find lines by their comments. */
public final class Known {
  interface Shape {
    long area(long scale, double bias);

    default int corners() {
      return 0;
    }
  }

  static class Square implements Shape {
    @Override
    public long area(long scale, double bias) {
      return scale + (long) bias;
    }

    @Override
    public int corners() {
      return 4;
    }
  }

  static final class Tile extends Square {}

  static final class Circle implements Shape {
    @Override
    public long area(long scale, double bias) {
      return 3 * scale;
    }
  }

  private static final Shape[] SHAPES = {new Square(), new Square(), new Tile(), new Circle()};
  private static final Object[] THINGS = {"text", "text", 7, null};

  /** Goes round 12 times, with `i` from 0. */
  static long round() {
    long sum = 0;
    for (int i = 0; i < 12; i++) { // the loop
      if (i % 3 == 0) sum += rare(i); // the branch
      sum += SHAPES[i % 4].area(i, 0.5); // three receivers
      sum += SHAPES[2 + i % 2].corners(); // two receivers
      sum += SHAPES[0].corners(); // one receiver
      sum += choose(i) + inspect(THINGS[i % 4]);
    }
    return sum;
  }

  static int choose(int i) {
    switch (i % 6) { // the dense switch
      case 0:
      case 1:
        return 1;
      case 3:
        return 2;
      default:
    }
    switch (i * -1000) { // the sparse switch
      case -2000:
        return 3;
      case -11000:
        return 4;
      default:
        return 5;
    }
  }

  static int inspect(Object thing) {
    if (thing instanceof Integer) return 1; // the instanceof
    String text = (String) thing; // the cast
    return text == null ? 2 : 3; // the null test
  }

  /** A loop under a lock, and an exception that leaves a loop. */
  static int rare(int i) {
    int turns = 0;
    synchronized (new Object()) {
      try {
        do {
          if (++turns == 3 && i == 0) throw new Stop(); // the locked loop
        } while (turns < 5);
      } catch (Stop stop) {
        return -1;
      }
    }
    return turns;
  }

  /** Its period divides every round N. */
  static long alternate(int turns) {
    long sum = 0;
    for (int i = 0; i < turns; i++) {
      if (i % 2 == 0) sum += i; // the alternation
    }
    return sum;
  }

  static String name(Object value) {
    return value.toString(); // any receiver
  }

  private static final class Stop extends Exception {
    private static final long serialVersionUID = 1;

    Stop() {
      super(null, null, false, false);
    }
  }
}
