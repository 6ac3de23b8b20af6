#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

void AddFeature(Feature& feature) {
  Feature** end = &first_feature;
  while (*end != nullptr) end = &(*end)->next_feature;
  *end = &feature;
  agent::AddComponent(feature);
}

}  // namespace tailfin::jvm
