package harm;

import java.io.BufferedReader;
import java.io.InputStreamReader;

/** Has its code compiled, and then commits an event for each line of input and answers "done". */
public final class Warm {
  private static final ClassValue<String> NAMES =
      new ClassValue<>() {
        @Override
        protected String computeValue(Class<?> type) {
          return type.getName();
        }
      };

  private static int sink;

  private static void serve(int request, boolean isTold) {
    NAMES.remove(Warm.class);
    sink += NAMES.get(Warm.class).length() + request;
    if (isTold) new Said().commit();
  }

  public static void main(String[] arguments) throws Exception {
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (int request = 0; request < 3000; request++) serve(request, request % 100 == 0);
    System.out.println("done");
    while (input.readLine() != null) {
      serve(0, true);
      System.out.println("done");
    }
  }
}
