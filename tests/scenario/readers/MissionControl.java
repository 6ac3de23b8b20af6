import java.io.File;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Future;
import org.openjdk.jmc.common.item.IItemCollection;
import org.openjdk.jmc.common.item.IItemIterable;
import org.openjdk.jmc.flightrecorder.JfrLoaderToolkit;
import org.openjdk.jmc.flightrecorder.rules.IResult;
import org.openjdk.jmc.flightrecorder.rules.IRule;
import org.openjdk.jmc.flightrecorder.rules.RuleRegistry;
import org.openjdk.jmc.flightrecorder.rules.util.RulesToolkit;

/**
 * Opens a file as Mission Control does. Prints "TYPE COUNT" for each type of event, and "rule:ID
 * SEVERITY" for each rule. A rule that throws makes it fail.
 */
public final class MissionControl {
  public static void main(String[] arguments) throws Exception {
    IItemCollection events = JfrLoaderToolkit.loadEvents(new File(arguments[0]));
    Map<String, Long> counts = new TreeMap<>();
    for (IItemIterable items : events) {
      counts.merge(items.getType().getIdentifier(), items.getItemCount(), Long::sum);
    }
    counts.forEach((type, count) -> System.out.println(type + " " + count));
    Map<IRule, Future<IResult>> results =
        RulesToolkit.evaluateParallel(RuleRegistry.getRules(), events, null, 1);
    for (Map.Entry<IRule, Future<IResult>> result : results.entrySet()) {
      String id = result.getKey().getId().replace(' ', '_');
      System.out.println("rule:" + id + " " + result.getValue().get().getSeverity());
    }
  }
}
