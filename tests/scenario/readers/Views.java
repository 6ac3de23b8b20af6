import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Paths;

/** Prints the definitions of the views of this JDK's `jfr view`. */
public final class Views {
  public static void main(String[] arguments) throws Exception {
    URI file = URI.create("jrt:/jdk.jfr/jdk/jfr/internal/query/view.ini");
    System.out.print(Files.readString(Paths.get(file)));
  }
}
