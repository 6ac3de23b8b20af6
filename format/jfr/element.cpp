#include "format/jfr/element.hpp"

#include <unordered_map>

namespace tailfin::jfr {
namespace {

class TreeReader {
 public:
  explicit TreeReader(Cursor& in) : in_(in) {
    const size_t count = in.Count();
    if (count > 2 * kMaxMetadataElements) ThrowTooLarge();
    strings_.resize(count);
    std::string spare;
    for (std::string& text : strings_) {
      const auto tag = static_cast<StringTag>(in.Byte());
      if (tag != StringTag::kNull) text = in.Text(tag, spare);
    }
  }

  Element Read(int depth) {
    if (depth > kMaxNesting || ++elements_ > kMaxMetadataElements) ThrowTooLarge();
    Element element{String()};
    for (size_t count = in_.Count(); count > 0; --count) {
      const std::string& key = String();
      element.attributes.emplace_back(key, String());
    }
    for (size_t count = in_.Count(); count > 0; --count)
      element.children.push_back(Read(depth + 1));
    return element;
  }

 private:
  [[noreturn]] static void ThrowTooLarge() {
    throw Malformed("the metadata is larger or nested more deeply than Tailfin allows");
  }

  const std::string& String() {
    const uint64_t index = in_.Varint();
    if (index >= strings_.size()) throw Malformed("the metadata uses a string that it lacks");
    constexpr size_t kOverhead = 8;
    if ((text_ += strings_[index].size() + kOverhead) > kMaxMetadataText) ThrowTooLarge();
    return strings_[index];
  }

  Cursor& in_;
  std::vector<std::string> strings_;
  size_t elements_ = 0;
  size_t text_ = 0;
};

class TreeWriter {
 public:
  void Write(const Element& element) {
    String(element.name);
    tree_.Varint(element.attributes.size());
    for (const auto& [key, value] : element.attributes) {
      String(key);
      String(value);
    }
    tree_.Varint(element.children.size());
    for (const Element& child : element.children) Write(child);
  }

  void AppendTo(Encoder& out) const {
    out.Varint(indexes_.size());
    out.Bytes(strings_.bytes());
    out.Bytes(tree_.bytes());
  }

 private:
  void String(std::string_view text) {
    const auto [entry, is_new] = indexes_.try_emplace(text, indexes_.size());
    if (is_new) strings_.Text(text);
    tree_.Varint(entry->second);
  }

  std::unordered_map<std::string_view, size_t> indexes_;
  Encoder strings_, tree_;
};

}  // namespace

const std::string* Element::Find(std::string_view key) const {
  for (const auto& attribute : attributes) {
    if (attribute.first == key) return &attribute.second;
  }
  return nullptr;
}

std::string Element::Get(std::string_view key) const {
  const std::string* const value = Find(key);
  return value != nullptr ? *value : std::string();
}

Element ReadElements(Cursor& in) { return TreeReader(in).Read(0); }

void WriteElements(const Element& root, Encoder& out) {
  TreeWriter writer;
  writer.Write(root);
  writer.AppendTo(out);
}

}  // namespace tailfin::jfr
