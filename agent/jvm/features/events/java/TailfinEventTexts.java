package java.lang;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.lang.reflect.Field;

/**
 * Reads the strings of one event class by name. With G1, a JIT before that of JDK 24 must allocate
 * an object whose references are read by their offsets.
 *
 * <p>A subclass is made for each event class, as a hidden nestmate that is unloaded with it.
 */
public abstract class TailfinEventTexts {
  private static final int HIDDEN_NESTMATE = 3;

  // The places in the subclass's constant pool, and the kinds of its entries.
  private static final int SELF = 2, SUPER = 4, SOURCE = 6, READ = 7, READ_TYPE = 8, CODE = 9;
  private static final int STACK_MAP = 10, STRING = 11, FIRST_FIELD = 12;
  private static final int UTF8 = 1, CLASS = 7, FIELD = 9, NAME_AND_TYPE = 12;

  private static final int ACONST_NULL = 1, BIPUSH = 16, ILOAD_2 = 28, ALOAD_1 = 43;
  private static final int IF_ICMPNE = 160, ARETURN = 176, GETFIELD = 180, CHECKCAST = 192;
  private static final int CASE_SIZE = 14;

  TailfinEventTexts() {}

  /** The index counts all recorded fields. */
  public abstract Object read(Object event, int index);

  /** Null if there are no strings, or some are out of a nestmate's reach. */
  static TailfinEventTexts of(Class<?> source, Field[] fields) {
    int strings = 0;
    for (Field field : fields) {
      if (field.getType() != String.class) continue;
      if (field.getDeclaringClass() != source) return null;
      strings++;
    }
    if (strings == 0 || source.isHidden()) return null;
    String name = source.getName().concat("$TailfinTexts");
    try {
      byte[] bytes = classFile(name, source, fields, strings);
      ClassLoader loader = source.getClassLoader();
      Class<?> made =
          ClassLoader.defineClass0(
              loader, source, name, bytes, 0, bytes.length, null, true, HIDDEN_NESTMATE, null);
      return (TailfinEventTexts) TailfinEventStream.allocate(made);
    } catch (IOException | LinkageError refused) {
      return null;
    }
  }

  private static byte[] classFile(String name, Class<?> source, Field[] fields, int strings)
      throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    DataOutputStream out = new DataOutputStream(bytes);
    shorts(out, 0xcafe, 0xbabe, 0, 61, FIRST_FIELD + 3 * fields.length);
    int place = 1;
    for (String type : new String[] {name, TailfinEventTexts.class.getName(), source.getName()}) {
      texts(out, type.replace('.', '/'));
      tagged(out, CLASS, place);
      place += 2;
    }
    texts(out, "read", "(Ljava/lang/Object;I)Ljava/lang/Object;", "Code", "StackMapTable");
    texts(out, "Ljava/lang/String;");
    for (int index = 0; index < fields.length; index++) {
      tagged(out, FIELD, SOURCE, placeOf(index) + 1);
      tagged(out, NAME_AND_TYPE, placeOf(index) + 2, STRING);
      texts(out, fields[index].getName());
    }
    shorts(out, 0x30, SELF, SUPER, 0, 0, 1); // Final, with no interface, no field and one method.
    putRead(out, fields, strings);
    shorts(out, 0);
    return bytes.toByteArray();
  }

  // if (index == 2) return ((Source) event).third; ... return null;
  private static void putRead(DataOutputStream out, Field[] fields, int strings)
      throws IOException {
    int codeSize = strings * CASE_SIZE + 2;
    shorts(out, 1, READ, READ_TYPE, 1, CODE, 0, 20 + codeSize + strings, 2, 3, 0, codeSize);
    for (int index = 0; index < fields.length; index++) {
      if (fields[index].getType() != String.class) continue;
      out.write(new byte[] {ILOAD_2, BIPUSH, (byte) index});
      tagged(out, IF_ICMPNE, CASE_SIZE - 3);
      out.write(ALOAD_1);
      tagged(out, CHECKCAST, SOURCE);
      tagged(out, GETFIELD, placeOf(index));
      out.write(ARETURN);
    }
    out.write(ACONST_NULL);
    out.write(ARETURN);
    // After each case, a frame that is the same as the first.
    shorts(out, 0, 1, STACK_MAP, 0, 2 + strings, strings);
    for (int frame = 0; frame < strings; frame++) out.write(frame == 0 ? CASE_SIZE : CASE_SIZE - 1);
  }

  private static int placeOf(int field) {
    return FIRST_FIELD + 3 * field;
  }

  private static void texts(DataOutputStream out, String... texts) throws IOException {
    for (String text : texts) {
      out.write(UTF8);
      out.writeUTF(text);
    }
  }

  private static void tagged(DataOutputStream out, int tag, int... operands) throws IOException {
    out.write(tag);
    shorts(out, operands);
  }

  private static void shorts(DataOutputStream out, int... numbers) throws IOException {
    for (int number : numbers) out.writeShort(number);
  }
}
