package java.lang;

import java.lang.invoke.CallSite;
import java.lang.invoke.ConstantCallSite;
import java.lang.invoke.LambdaConversionException;
import java.lang.invoke.LambdaMetafactory;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import jdk.internal.event.Event;
import jdk.internal.vm.annotation.ForceInline;
import jdk.internal.vm.annotation.Hidden;

/**
 * What rewritten code calls; agent/jvm/features/events/call_sites.hpp says when. The target of a call may be
 * any object, so each hook begins with one cheap test.
 */
public final class TailfinEvents {
  static final TailfinEventHandler IDLE = new TailfinEventHandler();

  private static boolean isReady;
  private static boolean isBroken;

  private TailfinEvents() {}

  @ForceInline
  public static TailfinEventHandler handlerOf(Object target) {
    return target instanceof Event ? handlerOfClass(target.getClass()) : IDLE;
  }

  @ForceInline
  public static boolean isEnabled(Object target, boolean answer) {
    return answer || handlerOf(target) != IDLE;
  }

  /** The target is a jdk.jfr.EventType. */
  public static boolean isTypeEnabled(Object target, boolean answer) {
    try {
      return answer || (isReady || prepare()) && TailfinEventTypes.isTypeOn(target);
    } catch (RuntimeException | LinkageError | VirtualMachineError error) {
      return giveUp(error);
    }
  }

  private static TailfinEventHandler handlerOfClass(Class<?> source) {
    try {
      return isReady || prepare() ? TailfinEventTypes.handlerOf(source) : IDLE;
    } catch (RuntimeException | LinkageError | VirtualMachineError error) {
      giveUp(error);
      return IDLE;
    }
  }

  // Not before the first event: TailfinEventTypes extends ClassValue, and a new subclass discards
  // the compiled code that has assumed there is none.
  private static boolean prepare() {
    return isReady = !isBroken && defineTypes();
  }

  // A full heap or stack passes, but a class that has failed to initialize stays so.
  private static boolean giveUp(Throwable error) {
    if (error instanceof LinkageError) {
      isBroken = true;
      isReady = false;
      notice("no Java event is recorded", (error.getCause() != null ? error.getCause() : error).toString());
    }
    return false;
  }

  /** Links a method reference. One to an event's method gets the method below instead. */
  public static CallSite metafactory(
      MethodHandles.Lookup caller,
      String name,
      MethodType factory,
      MethodType erased,
      MethodHandle method,
      MethodType actual)
      throws LambdaConversionException, ReflectiveOperationException {
    if (!Event.class.isAssignableFrom(method.type().parameterType(0))) {
      return LambdaMetafactory.metafactory(caller, name, factory, erased, method, actual);
    }
    MethodHandle hook =
        caller.findStatic(
            TailfinEvents.class,
            caller.revealDirect(method).getName().concat("Of"),
            method.type().changeParameterType(0, Object.class));
    // A captured value must have the very type of its parameter.
    MethodType widened =
        factory.parameterCount() == 0 ? factory : factory.changeParameterType(0, Object.class);
    CallSite site = LambdaMetafactory.metafactory(caller, name, widened, erased, hook, actual);
    return new ConstantCallSite(site.getTarget().asType(factory));
  }

  @Hidden
  public static void beginOf(Object event) {
    handlerOf(event).begin(event);
    ((Event) event).begin();
  }

  @Hidden
  public static void endOf(Object event) {
    handlerOf(event).end(event);
    ((Event) event).end();
  }

  @Hidden
  public static void commitOf(Object event) {
    handlerOf(event).commit(event);
    ((Event) event).commit();
  }

  @Hidden
  public static boolean isEnabledOf(Object event) {
    return isEnabled(event, ((Event) event).isEnabled());
  }

  @Hidden
  public static boolean shouldCommitOf(Object event) {
    return handlerOf(event).shouldCommit(event, ((Event) event).shouldCommit());
  }

  // agent/jvm/features/events/natives.cpp describes these.

  static native boolean defineTypes();

  static native boolean connect();

  static native long constant(String name);

  static native long readCycles();

  static native void renewClock();

  static native long define(
      String[] names, String kinds, Field[] fields, String[] notes, boolean hasStack, boolean isOn);

  static native Class<?> copyWriter();

  static native void emit(long type, Object event, long start, long end, Thread virtual);

  static native void notice(String what, String why);
}
