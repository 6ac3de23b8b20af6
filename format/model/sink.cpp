#include "format/model/sink.hpp"

namespace tailfin::model {

std::string Process::Attribute(std::string_view key) const {
  if (const std::string_view label = settings::FindLabel(labels, key); !label.empty())
    return std::string(label);
  if (key == "host") return host;
  if (key == "container") return container;
  if (key == "name") return name;
  if (key == "program") return program.empty() ? name : program;
  if (key == "pid") return std::to_string(pid);
  return key == "parent" && parent != 0 ? std::to_string(parent) : "";
}

}  // namespace tailfin::model
