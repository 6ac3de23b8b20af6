#include "daemon/ingest/definitions.hpp"

#include <filesystem>

#include "daemon/ingest/disk_refusal.hpp"
#include "tests/unit/ingest/producer.hpp"

namespace tailfin::testing {
namespace {

using wire::Artifact;

class DefinitionsTest : public ::testing::Test {
 protected:
  DefinitionsTest() { Restart(); }

  void Restart(wire::Epoch epoch = 1) {
    definitions_.reset();
    definitions_.emplace(journal_, epoch, account_);
  }
  std::string NameOf(Artifact kind, wire::TraceId id) {
    const auto found = definitions_->Find(kind, id);
    return found ? found->text(0) : "(none)";
  }
  void AddClass(wire::TraceId id, const std::string& name, wire::Epoch epoch = 1) {
    definitions_->Add(Producer::Class(id, name), epoch);
  }

  const Sandbox sandbox_;
  const std::string journal_ = sandbox_.Path("definitions");
  daemon::Account account_;
  std::optional<daemon::Definitions> definitions_;
};

TEST_F(DefinitionsTest, KindsHaveIdsOfTheirOwnAndAnOlderRecordReplacesNothing) {
  AddClass(1, "New", 2);
  AddClass(1, "Old", 1);
  definitions_->Add(DefinitionRecord(Artifact::kThread, 1, {101}, {"main"}), 1);
  EXPECT_EQ(NameOf(Artifact::kClass, 1), "New");
  EXPECT_EQ(NameOf(Artifact::kThread, 1), "main");
  EXPECT_EQ(definitions_->FindThread(101), 1);
}

TEST_F(DefinitionsTest, WhatIsKeptKeepsAllThatItNames) {
  definitions_->Add(DefinitionRecord(Artifact::kClassLoader, 5, {}, {"loader"}), 1);
  definitions_->Add(DefinitionRecord(Artifact::kClass, 6, {5, 0, 0, 0}, {"Kept"}), 1);
  definitions_->Add(DefinitionRecord(Artifact::kMethod, 7, {6}, {"run"}), 1);
  const auto frame = wire::Frame::OfMethod(7, 1, 0, wire::FrameKind::kJava);
  definitions_->Add(DefinitionRecord(Artifact::kStack, 8, {0}, {BytesOf(frame)}), 1);
  AddClass(9, "Forgotten");
  AddClass(10, "Announced", 1);
  AddClass(10, "Announced", 3);
  definitions_->Keep({Artifact::kStack, 8}, 3);
  definitions_->ForgetBefore(3);
  EXPECT_EQ(NameOf(Artifact::kClassLoader, 5), "loader");
  EXPECT_EQ(NameOf(Artifact::kClass, 6), "Kept");
  EXPECT_EQ(NameOf(Artifact::kMethod, 7), "run");
  EXPECT_EQ(NameOf(Artifact::kClass, 9), "(none)");
  EXPECT_EQ(NameOf(Artifact::kClass, 10), "Announced");
  definitions_->ForgetBefore(4);
  EXPECT_EQ(account_.definition_bytes, 0);
}

TEST_F(DefinitionsTest, AJournalCutAtAnyByteGivesWhatWasSavedBeforeTheCut) {
  std::vector<size_t> sizes;
  for (wire::TraceId id = 1; id <= 3; ++id) {
    AddClass(id, "C");
    definitions_->Save();
    sizes.push_back(std::filesystem::file_size(journal_));
  }
  const std::string whole = ReadWholeFile(journal_).value();
  for (size_t size = 1; size <= whole.size(); ++size) {
    File::Open(journal_, O_WRONLY | O_TRUNC).Write(whole.substr(0, size));
    Restart();
    EXPECT_EQ(definitions_->is_journal_whole(), std::ranges::count(sizes, size) != 0) << size;
    for (wire::TraceId id = 1; id <= 3; ++id) {
      EXPECT_EQ(NameOf(Artifact::kClass, id), size >= sizes[id - 1] ? "C" : "(none)") << size;
    }
  }
}

TEST_F(DefinitionsTest, TheJournalStaysSmallWhileDefinitionsComeAndGo) {
  size_t largest = 0;
  definitions_->on_journal_saved = [&](uint64_t size) { largest = std::max(largest, size); };
  for (wire::Epoch epoch = 1; epoch <= 500; ++epoch) {
    AddClass(epoch, std::string(1000, 'x'), epoch);
    definitions_->Save();
    definitions_->ForgetBefore(epoch);
  }
  EXPECT_THAT(largest, ::testing::AllOf(::testing::Gt(1000), ::testing::Lt(32 << 10)));
}

TEST_F(DefinitionsTest, ARefusedSaveIsMadeUpForByTheNext) {
  AddClass(1, "First");
  definitions_->Save();
  AddClass(2, "Second");
  definitions_->reserve_journal = [](uint64_t) { throw Error("the disk is full"); };
  EXPECT_THROW(definitions_->Save(), daemon::DiskRefusal);
  definitions_->reserve_journal = [](uint64_t) {};
  definitions_->Save();
  Restart();
  EXPECT_EQ(NameOf(Artifact::kClass, 1), "First");
  EXPECT_EQ(NameOf(Artifact::kClass, 2), "Second");
}

TEST_F(DefinitionsTest, AUsersLimitStopsNewOnesUntilSomeAreForgotten) {
  account_.definition_limit = 1000;
  AddClass(1, std::string(2000, 'x'));
  AddClass(2, "Refused");
  EXPECT_EQ(NameOf(Artifact::kClass, 2), "(none)");
  definitions_->ForgetBefore(2);
  AddClass(2, "Taken", 2);
  EXPECT_EQ(NameOf(Artifact::kClass, 2), "Taken");
}

}  // namespace
}  // namespace tailfin::testing
