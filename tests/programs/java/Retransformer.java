package programs;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.security.ProtectionDomain;

/** Another agent, which keeps replacing the classes that are being sampled. */
public final class Retransformer implements ClassFileTransformer {
  static volatile int rounds;

  public static void premain(String options, Instrumentation instrumentation) {
    instrumentation.addTransformer(new Retransformer(), true);
    Thread thread = new Thread(() -> retransformForever(instrumentation), "retransformer");
    thread.setDaemon(true);
    thread.start();
    // JDK 8 throws if a class is retransformed while it ends.
    Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(thread)));
  }

  private static void stop(Thread thread) {
    thread.interrupt();
    try {
      thread.join();
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  private static void retransformForever(Instrumentation instrumentation) {
    try {
      for (; ; rounds++) {
        instrumentation.retransformClasses(Workloads.class);
        Thread.sleep(20);
      }
    } catch (InterruptedException stopped) {
      return;
    } catch (Exception error) {
      throw new IllegalStateException(error);
    }
  }

  @Override
  public byte[] transform(
      ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
    return old == null ? null : bytes.clone();
  }
}
