package harm;

/** It has no base version. */
final class Extra {
  @Override
  public String toString() {
    return "extra";
  }
}
