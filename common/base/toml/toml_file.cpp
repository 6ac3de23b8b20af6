#include "common/base/toml/toml_file.hpp"

#include <fmt/core.h>

#include "common/base/error.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"

namespace tailfin {
namespace {

constexpr size_t kMaxFileSize = 64 << 10;

// It may be a pipe.
std::string ReadSmallFile(const std::string& path) {
  const File file = File::Open(path);
  std::string text(kMaxFileSize + 1, '\0');
  size_t size = 0;
  for (ssize_t more = 0; (more = read(file.fd(), &text[size], text.size() - size)) != 0;) {
    if (more < 0) throw SystemError("cannot read it", errno);
    size += more;
  }
  if (size > kMaxFileSize)
    throw Error("it exceeds 64 KiB, which no settings need; is it the right file?");
  text.resize(size);
  return text;
}

}  // namespace

toml::table ReadTomlFile(const std::string& path, std::string_view example) {
  const std::string text = ReadSmallFile(path);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw Error("it is in UTF-16; save it as UTF-8");
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    const std::string_view cause = error.description();
    if (cause.find("redefine") == std::string_view::npos) {
      Refuse(error.source(),
             fmt::format("{}; text and units need quotes, as in {}", cause, example));
    }
    const bool has_triggers = text.find("trigger") != std::string::npos;
    Refuse(error.source(), fmt::format("{}; give each key once{}", cause,
                                       text.find("record]") != std::string::npos
                                           ? ", and write [[record]] above each rule"
                                       : has_triggers ? ", and write [[trigger]] above each trigger"
                                                      : ""));
  }
}

std::string TextOf(const toml::node& node, bool may_be_list) {
  if (const auto text = node.value_exact<std::string>()) return *text;
  if (const auto flag = node.value_exact<bool>()) return *flag ? "on" : "off";
  if (const auto number = node.value_exact<int64_t>()) return std::to_string(*number);
  if (!node.is_array() || !may_be_list) {
    Refuse(node.source(), "give text in quotes, a whole number, true, false, or a list of those");
  }
  std::string text;
  for (const toml::node& item : *node.as_array()) {
    text += (text.empty() ? "" : ",") + TextOf(item, false);
  }
  return text;
}

void Refuse(const toml::source_region& where, const std::string& why) {
  throw Error(fmt::format("line {}: {}", where.begin.line, Printable(why)));
}

}  // namespace tailfin
