#include "format/export/cells.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <vector>

#include "common/base/text.hpp"

namespace tailfin::exports {
namespace {

using model::Field;
using model::FieldKind;
using model::Id;

bool IsFloat(const Field& field) {
  return field.kind == FieldKind::kFloat || field.kind == FieldKind::kDouble;
}

bool IsCompound(const Field& field) {
  return field.kind == FieldKind::kStack || field.kind == FieldKind::kValue;
}

bool IsNull(const Field& field, uint64_t cell) {
  if (field.kind >= FieldKind::kString) return cell == 0;
  if (IsFloat(field)) return !std::isfinite(std::bit_cast<double>(cell));
  return (field.unit == model::Unit::kNanoseconds || field.unit == model::Unit::kTimestamp) &&
         static_cast<int64_t>(cell) == model::kTimeNotAvailable;
}

void AppendNumber(const Field& field, uint64_t cell, std::string& out) {
  if (field.kind == FieldKind::kBool) {
    out += cell != 0 ? "true" : "false";
  } else if (field.kind == FieldKind::kFloat) {
    out += fmt::to_string(static_cast<float>(std::bit_cast<double>(cell)));
  } else if (field.kind == FieldKind::kDouble) {
    out += fmt::to_string(std::bit_cast<double>(cell));
  } else {
    const auto digits =
        field.is_unsigned ? fmt::format_int(cell) : fmt::format_int(static_cast<int64_t>(cell));
    out.append(digits.data(), digits.size());
  }
}

// For a cell that is neither numeric nor compound. `text` is its value if it is a string.
std::string Name(const Field& field, uint64_t cell, const model::Constants& constants,
                 std::string_view text) {
  const auto id = static_cast<Id>(cell);
  switch (field.kind) {
    case FieldKind::kString:
      return std::string(text);
    case FieldKind::kChar:
      return Utf8(std::u16string(1, static_cast<char16_t>(cell)));
    case FieldKind::kThread:
      return constants.threads[id].name();
    case FieldKind::kClass:
      return constants.classes[id].name;
    case FieldKind::kMethod:
      return constants.MethodName(id);
    case FieldKind::kClassLoader: {
      const model::ClassLoader& loader = constants.class_loaders[id];
      return loader.name.empty() ? loader.type_name : loader.name;
    }
    case FieldKind::kModule:
      return constants.modules[id].name;
    case FieldKind::kPackage:
      return constants.packages[id].name;
    default:
      return model::FormatUtc(static_cast<model::Nanos>(cell));
  }
}

// It runs for each field of each event, so it appends text and builds no Boost.JSON value; see
// json_lines.cpp.
class JsonWriter {
 public:
  JsonWriter(const model::Constants& constants, std::string& out)
      : constants_(constants), out_(out) {}

  void Append(const Field& field, uint64_t cell, std::string_view text) {
    if (IsNull(field, cell)) {
      out_ += "null";
    } else if (IsNumeric(field)) {
      AppendNumber(field, cell, out_);
    } else if (field.kind == FieldKind::kStack) {
      AppendStack(constants_.stacks[static_cast<Id>(cell)]);
    } else if (field.kind == FieldKind::kValue) {
      AppendValue(static_cast<Id>(cell));
    } else if (field.kind == FieldKind::kString && std::ranges::all_of(text, IsPlain)) {
      ((out_ += '"') += text) += '"';
    } else {
      out_ += JsonString(Name(field, cell, constants_, text));
    }
  }

 private:
  // Most text needs neither repair nor escapes, and then no copy.
  static bool IsPlain(char byte) {
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
  }

  void AppendStack(const model::Stack& stack) {
    parts_ += stack.frames.size();
    out_ += '[';
    for (const Id frame : stack.frames) (out_ += JsonString(constants_.FrameName(frame))) += ',';
    if (stack.truncated) (out_ += JsonString(kTruncatedFrame)) += ',';
    Close(']');
  }

  void AppendValue(Id id) {
    if (parts_ > kMaxPartsPerValue || path_.size() == kMaxValueDepth ||
        std::find(path_.begin(), path_.end(), id) != path_.end()) {
      out_ += "null";
      return;
    }
    const model::Value& value = constants_.values[id];
    const model::Declaration& declaration = constants_.declarations[value.declaration];
    const auto append_cell = [&](size_t index) {
      const Field& field = declaration.FieldOf(index);
      const uint64_t cell = value.cells[index];
      const bool has_text = field.kind == FieldKind::kString && cell != 0;
      Append(field, cell, has_text ? value.texts[cell - 1] : std::string_view());
    };
    parts_ += value.cells.size();
    path_.push_back(id);
    if (declaration.is_simple && value.cells.size() == 1) {
      append_cell(0);
    } else {
      out_ += declaration.is_array ? '[' : '{';
      for (size_t index = 0; index < value.cells.size(); ++index) {
        if (!declaration.is_array) (out_ += JsonString(declaration.fields[index].name)) += ':';
        append_cell(index);
        out_ += ',';
      }
      Close(declaration.is_array ? ']' : '}');
    }
    path_.pop_back();
  }

  void Close(char bracket) {
    if (out_.back() == ',') out_.pop_back();
    out_ += bracket;
  }

  const model::Constants& constants_;
  std::string& out_;
  std::vector<Id> path_;
  size_t parts_ = 0;
};

std::string_view TextOf(const Field& field, uint64_t cell, const model::Strings& strings) {
  return field.kind == FieldKind::kString ? strings[cell] : std::string_view();
}

}  // namespace

std::string JsonString(std::string_view bytes) {
  return boost::json::serialize(boost::json::string_view(ValidUtf8(bytes)));
}

void AppendJson(const Field& field, uint64_t cell, const model::Constants& constants,
                const model::Strings& strings, std::string& out) {
  JsonWriter(constants, out).Append(field, cell, TextOf(field, cell, strings));
}

std::optional<std::string> CellText(const Field& field, uint64_t cell,
                                    const model::Constants& constants,
                                    const model::Strings& strings) {
  if (IsNull(field, cell)) return std::nullopt;
  if (!IsNumeric(field) && !IsCompound(field)) {
    return Name(field, cell, constants, TextOf(field, cell, strings));
  }
  std::string text;
  AppendJson(field, cell, constants, strings, text);
  return text;
}

bool IsNumeric(const Field& field) {
  return field.kind < FieldKind::kString && field.kind != FieldKind::kChar &&
         (field.unit != model::Unit::kTimestamp || IsFloat(field));
}

std::optional<double> CellNumber(const Field& field, uint64_t cell) {
  if (IsNull(field, cell)) return std::nullopt;
  if (IsFloat(field)) return std::bit_cast<double>(cell);
  return field.is_unsigned ? static_cast<double>(cell)
                           : static_cast<double>(static_cast<int64_t>(cell));
}

}  // namespace tailfin::exports
