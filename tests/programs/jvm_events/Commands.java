package events;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Paths;
import java.util.concurrent.locks.LockSupport;
import jdk.jfr.Recording;

/** A program that knows only jdk.jfr. It answers each line of its input with one line. */
public final class Commands {
  static final Thread BYSTANDER = new Thread(Commands::idle, "bystander");

  private static Recording recording;

  private Commands() {}

  public static void main(String[] arguments) throws Exception {
    BYSTANDER.setDaemon(true);
    BYSTANDER.start();
    System.out.println("ready");
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      System.out.println(run(line.split(" ")));
    }
  }

  private static void idle() {
    while (true) LockSupport.park();
  }

  private static Object run(String[] words) throws Exception {
    switch (words[0]) {
      case "catalog": Catalog.commitAll(); break;
      case "catalog?": return Catalog.isRecorded();
      case "off": return Catalog.commitOff();
      case "list": Listing.write(words[1], words[2]); break;
      case "traffic?": return Traffic.isRecorded();
      case "time": return Traffic.time(Integer.parseInt(words[1]));
      case "durations": return Traffic.timeWithDuration(Integer.parseInt(words[1]));
      case "stacks": return Traffic.timeWithStack(Integer.parseInt(words[1]), 16);
      case "allocation": return Traffic.allocation(Integer.parseInt(words[1]));
      case "straddle": return Traffic.straddleJfr(Paths.get(words[1]));
      case "flood": Traffic.flood(words[1]); break;
      case "virtual": Traffic.onVirtualThreads(Integer.parseInt(words[1])); break;
      case "classes": Crowd.load(Integer.parseInt(words[1])); break;
      case "load": Class.forName(words[1]); break;
      case "heartbeat": Crowd.startHeartbeat(); break;
      case "gap": return Crowd.takeLongestGap();
      case "reload": return Crowd.reload(Integer.parseInt(words[1]));
      case "gc": System.gc(); break;
      case "start":
        recording = new Recording();
        recording.start();
        break;
      case "stop":
        recording.stop();
        recording.dump(Paths.get(words[1]));
        recording.close();
        break;
      default:
        throw new IllegalArgumentException(words[0]);
    }
    return "done";
  }
}
