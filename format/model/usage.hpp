// The check that a chunk defines each constant that its events use, once, and no other.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/model/constant_copier.hpp"

namespace tailfin::model {

class UsageCheck {
 public:
  // `constants` are as the file has them, with symbols not yet applied.
  explicit UsageCheck(const Constants& constants) : constants_(constants) {}

  void Use(Batch batch) { copier_.Translate(batch); }

  // A sentence for each table that breaks the rule.
  std::vector<std::string> Faults();

 private:
  const Constants& constants_;
  Constants used_;
  ConstantCopier copier_{constants_, used_};
};

}  // namespace tailfin::model
