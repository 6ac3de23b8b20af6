#pragma once

#include <vector>

#include "format/model/batch.hpp"
#include "format/model/constants.hpp"

namespace tailfin::model {

// Copies constants on first use, dependencies first. What it builds therefore defines each
// constant that the translated events use, once, and no other.
class ConstantCopier {
 public:
  // `source` has had its symbols applied. Both outlive the copier.
  ConstantCopier(const Constants& source, Constants& target) : source_(source), target_(target) {}

  // Rewrites the batch's ids from the source's to the target's.
  void Translate(Batch& batch);

 private:
  template <class T, class CopyDependencies>
  Id Copy(Table<T> Constants::*table, std::vector<Id>& copies, Id id, CopyDependencies copy);

  Id CopyField(FieldKind kind, Id id);
  Id CopyClassLoader(Id id);
  Id CopyModule(Id id);
  Id CopyPackage(Id id);
  Id CopyClass(Id id);
  Id CopyNativeModule(Id id);
  Id CopyMethod(Id id);
  Id CopyFrame(Id id);
  Id CopyStack(Id id);

  const Constants& source_;
  Constants& target_;
  // By source id: the target id, or kNone before the first use.
  std::vector<Id> types_, threads_, class_loaders_, modules_, packages_, classes_, native_modules_,
      methods_, frames_, stacks_;
};

}  // namespace tailfin::model
