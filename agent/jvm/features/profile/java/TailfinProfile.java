package java.lang;

import jdk.internal.misc.Unsafe;
import jdk.internal.vm.annotation.DontInline;
import jdk.internal.vm.annotation.ForceInline;

/**
 * What profiled methods call. The cells are those of format/wire/profile.hpp.
 *
 * <p>A probe is given the weight that {@link #due} last gave its caller, and does nothing with 0.
 * Only that test is inlined, so that compiled methods stay small. The class calls nothing that can
 * be profiled. Any code can call it with any number, so each address is kept inside the cells.
 */
public final class TailfinProfile {
  private static final int CELLS = 1 << 20;
  private static final int CELL_SIZE = 64;
  private static final int NEXT = 8;
  private static final int KEY = 12;

  private static final int LESS = 1;
  private static final int EQUAL = 2;
  private static final int GREATER = 4;

  /** A site gives a cell to this many classes at first sight. */
  private static final int FIRST_CLASSES = 32;

  private static final Unsafe UNSAFE = Unsafe.getUnsafe();
  private static final long FIRST_CELL = firstCell();
  private static final long THREAD_ID = UNSAFE.objectFieldOffset(Thread.class, "tid");

  // A cache line for each thread, by the low bits of its id: a countdown, and a random state.
  private static final int LANES = 1024;
  private static final int LANE_SIZE = 16;
  private static final int[] COUNTDOWNS = new int[LANES * LANE_SIZE];

  // A countdown is at most FULL, and falls by a step that depends on N. So a new N holds at once
  // for all threads, and with a step of FULL no race can make one miss its turn.
  private static final int FULL = 1 << 30;
  private static int step;
  private static volatile int every;

  static {
    for (int lane = 0; lane < LANES * LANE_SIZE; lane += LANE_SIZE) {
      COUNTDOWNS[lane + 1] = (lane + 1) * 0x9e3779b9;
      // As if it had always been running, or a thread's first turn would come late.
      int one = random(lane, FULL);
      int other = random(lane, FULL);
      COUNTDOWNS[lane] = one < other ? one : other;
    }
  }

  private TailfinProfile() {}

  /** With 0, nothing is counted, even by calls that still run code with probes. */
  private static void setEvery(int n) {
    step = n == 0 ? 0 : FULL / (2 * n - 1);
    every = n;
  }

  /** Gives N about once in N times, and otherwise 0. */
  @ForceInline
  public static int due() {
    int lane = ((int) UNSAFE.getLong(Thread.currentThread(), THREAD_ID) & (LANES - 1)) * LANE_SIZE;
    int left = COUNTDOWNS[lane] - step;
    if (left <= 0) return restart(lane);
    COUNTDOWNS[lane] = left;
    return 0;
  }

  /** The next turn comes in 1 to 2N - 1 steps, so that it keeps time with no loop. */
  @DontInline
  private static int restart(int lane) {
    int n = every;
    if (n > 1) COUNTDOWNS[lane] = random(lane, FULL - FULL % (2 * n - 1));
    return n;
  }

  private static int random(int lane, int most) {
    int state = COUNTDOWNS[lane + 1];
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    COUNTDOWNS[lane + 1] = state;
    return 1 + (int) ((state & 0xffffffffL) * most >>> 32);
  }

  /** For a method that has nothing else to count. */
  @ForceInline
  public static void enter(int cell) {
    count(cell, due());
  }

  @ForceInline
  public static void count(int cell, int weight) {
    if (weight != 0) add(cell, weight);
  }

  @ForceInline
  public static void branch(int value, int cell, int weight) {
    if (weight != 0) compare(value, 0, cell, weight);
  }

  @ForceInline
  public static void branch(int left, int right, int cell, int weight) {
    if (weight != 0) compare(left, right, cell, weight);
  }

  @ForceInline
  public static void branch(Object value, int cell, int weight) {
    if (weight != 0) compare(value == null ? 0 : 1, 0, cell, weight);
  }

  @ForceInline
  public static void branch(Object left, Object right, int cell, int weight) {
    if (weight != 0) compare(left == right ? 0 : 1, 0, cell, weight);
  }

  @ForceInline
  public static void choice(int value, int cell, int weight) {
    if (weight != 0) addToCase(value, cell, weight);
  }

  /** The object itself goes no further, so the compiler may still do without allocating it. */
  @ForceInline
  public static void type(Object value, int site, int weight) {
    if (weight != 0) addToClass(value == null ? null : value.getClass(), site, weight);
  }

  @DontInline
  private static void add(int cell, int weight) {
    addAt(cell, weight);
  }

  @DontInline
  private static void compare(int left, int right, int cell, int weight) {
    int order = left < right ? LESS : left == right ? EQUAL : GREATER;
    addAt((key(cell) & order) != 0 ? cell : cell + 1, weight);
  }

  @DontInline
  private static void addToCase(int value, int cell, int weight) {
    int low = cell + 1;
    int end = low + (key(cell) & 0xffff);
    for (int high = end; low < high; ) {
      int middle = low + (high - low) / 2;
      if (key(middle) < value) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    addAt(low < end && key(low) == value ? low : cell, weight);
  }

  /**
   * Once a site is crowded, a class gets a cell if it is the one with which the rest grows by about
   * an eighth. A frequent class soon is, and the list grows only with the logarithm of the count.
   */
  @DontInline
  private static void addToClass(Class<?> type, int site, int weight) {
    int hash = type == null ? 0 : System.identityHashCode(type);
    int classes = 0;
    for (int cell = next(site); cell != 0; cell = next(cell), classes++) {
      if (key(cell) == hash) {
        addAt(cell, weight);
        return;
      }
    }
    if (classes < FIRST_CLASSES) {
      addAt(admit(site, type, hash), weight);
      return;
    }
    long rest = UNSAFE.getAndAddLong(null, address(site), weight) + weight;
    long stride = 16L * weight;
    while (stride > 0 && stride < rest / 8) stride *= 2;
    if (stride > 0 && rest % stride < weight) admit(site, type, hash);
  }

  @ForceInline
  private static void addAt(int cell, int weight) {
    UNSAFE.getAndAddLong(null, address(cell), weight);
  }

  @ForceInline
  private static int key(int cell) {
    return UNSAFE.getInt(null, address(cell) + KEY);
  }

  @ForceInline
  private static int next(int cell) {
    return UNSAFE.getIntVolatile(null, address(cell) + NEXT);
  }

  @ForceInline
  private static long address(int cell) {
    return FIRST_CELL + (cell & (CELLS - 1)) * CELL_SIZE;
  }

  private static native long firstCell();

  /** Gives the class's cell, or the site's if there is no room. */
  private static native int admit(int site, Class<?> type, int hash);
}
