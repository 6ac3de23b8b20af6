#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "format/model/batch.hpp"
#include "format/model/constants.hpp"

namespace tailfin::model {

// Copies constants on first use, dependencies first. What it builds therefore defines each
// constant that the translated events use, once, and no other.
class ConstantCopier {
 public:
  // Both outlive the copier.
  ConstantCopier(const Constants& source, Constants& target) : source_(source), target_(target) {}

  // Rewrites the batch's ids from the source's to the target's.
  void Translate(Batch& batch);

  // For a source whose symbols are not applied: copies those of the frames copied so far.
  void CopySymbols();

 private:
  template <class T, class CopyDependencies>
  Id Copy(Table<T> Constants::*table, std::vector<Id>& copies, Id id, CopyDependencies copy);

  Id CopyField(FieldKind kind, Id id);
  Id CopyType(Id id);
  Id CopyThread(Id id);
  Id CopyClassLoader(Id id);
  Id CopyModule(Id id);
  Id CopyPackage(Id id);
  Id CopyClass(Id id);
  Id CopyNativeModule(Id id);
  Id CopyMethod(Id id);
  Id CopyFrame(Id id);
  Id CopyStack(Id id);
  Id CopyValue(Id id);
  Id CopyDeclaration(Id id);
  void CopyDeclarationNamed(std::string_view name);
  void CopyDeclarationsOf(const std::vector<Annotation>& annotations);
  void CopyDeclarationsOf(const std::vector<Field>& fields);
  void FinishCopies();

  const Constants& source_;
  Constants& target_;
  // By source id: the target id, or kNone before the first use.
  std::vector<Id> types_, threads_, class_loaders_, modules_, packages_, classes_, native_modules_,
      methods_, frames_, stacks_, declarations_, values_;
  std::unordered_map<std::string_view, Id> declaration_by_name_;
  // References that can form a cycle or a long chain wait here, by source id, to be translated.
  std::vector<Id> unfinished_loaders_, unfinished_declarations_, unfinished_values_;
};

}  // namespace tailfin::model
