#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <unordered_map>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "format/export/cells.hpp"
#include "format/export/exports.hpp"
#include "format/export/gzip_output.hpp"
#include "format/export/held_time.hpp"
#include "format/export/measure.hpp"
#include "format/model/loss.hpp"
#include "proto/pprof.pb.h"

namespace tailfin::exports {
namespace {

using model::Id;

// Every sample has a value for every measure, so their number multiplies the size.
constexpr size_t kMaxMeasures = 128;

// Strings, functions, mappings and locations, each once for the whole profile.
class Dictionary {
 public:
  explicit Dictionary(pprof::Profile& profile) : profile_(profile) { String(""); }

  int64_t String(std::string_view text) {
    const auto [entry, is_new] = strings_.try_emplace(Printable(text), strings_.size());
    if (is_new) profile_.add_string_table(entry->first);
    return entry->second;
  }

  uint32_t Location(const model::Constants& constants, Id id) {
    const model::Frame& frame = constants.frames[id];
    const model::Method& method = constants.methods[frame.method];
    const model::NativeModule& module =
        constants.native_modules[frame.native_module != model::kNone ? frame.native_module
                                                                     : method.native_module];
    return Location(Function(constants.MethodName(frame.method), method.source_file),
                    Mapping(module), frame.address, std::max(frame.line, 0));
  }

  uint32_t Marker(std::string_view name) { return Location(Function(name, ""), Mapping({}), 0, 0); }

 private:
  uint64_t Function(std::string_view name, std::string_view file) {
    const auto [entry, is_new] =
        functions_.try_emplace({String(name), String(file)}, functions_.size() + 1);
    if (is_new) {
      pprof::Function& function = *profile_.add_function();
      function.set_id(entry->second);
      function.set_name(entry->first.first);
      function.set_filename(entry->first.second);
    }
    return entry->second;
  }

  uint64_t Mapping(const model::NativeModule& module) {
    const auto [entry, is_new] =
        mappings_.try_emplace({String(module.path), String(module.build_id)}, mappings_.size() + 1);
    if (is_new) {
      pprof::Mapping& mapping = *profile_.add_mapping();
      mapping.set_id(entry->second);
      mapping.set_filename(entry->first.first);
      mapping.set_build_id(entry->first.second);
      mapping.set_has_functions(true);
    }
    return entry->second;
  }

  uint32_t Location(uint64_t function, uint64_t mapping, uint64_t address, int line_number) {
    const auto [entry, is_new] =
        locations_.try_emplace({function, mapping, address, line_number}, locations_.size() + 1);
    if (is_new) {
      pprof::Location& location = *profile_.add_location();
      location.set_id(entry->second);
      location.set_mapping_id(mapping);
      location.set_address(address);
      pprof::Line& line = *location.add_line();
      line.set_function_id(function);
      line.set_line(line_number);
    }
    return entry->second;
  }

  pprof::Profile& profile_;
  std::unordered_map<std::string, int64_t> strings_;
  std::map<std::pair<int64_t, int64_t>, uint64_t> functions_, mappings_;
  std::map<std::tuple<uint64_t, uint64_t, uint64_t, int>, uint32_t> locations_;
};

class Pprof final : public model::Sink {
 public:
  explicit Pprof(Output& output) : output_(output) {}

  void BeginChunk(const model::Chunk& chunk) override {
    locations_.assign(chunk.constants.frames.count() + 1, 0);
    stack_numbers_.assign(chunk.constants.stacks.count() + 1, 0);
  }

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    range_.Extend(batch.Range());
    dropped_ += model::CountDropped(chunk.constants, batch);
    for (const model::EventTable& table : batch.tables) {
      for (const Measure& measure : MeasuresOf(chunk.constants.types[table.type])) {
        std::optional<uint32_t> number;
        const bool is_live = measure.is_known && measure.name == "live";
        for (size_t row = 0; row < table.rows(); ++row) {
          if (!measure.Includes(chunk.constants, batch.strings, table, row)) continue;
          if (!number) number = Number(measure);
          const Sum event{measure.Count(table, row),
                          measure.has_weight() ? scale_.Weigh(measure, chunk, table, row) : 0};
          const ChunkKey key{table.stack(row), table.thread(row), *number};
          if (!is_live) {
            chunk_sums_[key].Add(event);
          } else if (Sums* const list = live_.For(chunk.process, measure.ListedAt(table, row))) {
            (*list)[KeyOf(chunk, key)].Add(event);
          }
        }
      }
    }
  }

  void EndChunk(const model::Chunk& chunk) override {
    for (const auto& [key, sum] : chunk_sums_) sums_[KeyOf(chunk, key)].Add(sum);
    chunk_sums_.clear();
  }

  // Messages that follow each other merge, so the samples need not be in memory all at once.
  void Finish() override {
    if (measures_.empty()) throw Error(fmt::format(kNoStacksMessage, ".pb.gz"));
    live_.ForEach([&](const Sums& list) {
      for (const auto& [key, sum] : list) sums_[key].Add(sum);
    });
    const std::vector<int> first_value = DescribeProfile();
    const int64_t pid_key = dictionary_.String("pid");
    const int64_t thread_key = dictionary_.String("thread");
    GzipOutput packed(output_);
    packed.Write(profile_.SerializeAsString());
    pprof::Profile part;
    for (const auto& [key, sum] : sums_) {
      const auto [stack, pid, thread, measure] = key;
      part.Clear();
      pprof::Sample& sample = *part.add_sample();
      sample.mutable_location_id()->Add(stacks_[stack - 1]->begin(), stacks_[stack - 1]->end());
      sample.mutable_value()->Resize(profile_.sample_type_size(), 0);
      sample.set_value(first_value[measure], sum.count);
      if (measures_[measure].has_weight()) sample.set_value(first_value[measure] + 1, sum.weight);
      for (const auto& [label_key, text] :
           {std::pair(pid_key, pid), std::pair(thread_key, thread)}) {
        if (text == 0) continue;
        pprof::Label& label = *sample.add_label();
        label.set_key(label_key);
        label.set_str(text);
      }
      packed.Write(part.SerializeAsString());
    }
    packed.Finish();
  }

 private:
  struct Sum {
    int64_t count = 0;
    int64_t weight = 0;

    void Add(const Sum& other) {
      AddWeight(other.count, count);
      AddWeight(other.weight, weight);
    }
  };
  using ChunkKey = std::tuple<Id, Id, uint32_t>;                 // Stack, thread, measure.
  using Key = std::tuple<uint32_t, int64_t, int64_t, uint32_t>;  // Stack, pid, thread, measure.
  using Sums = std::map<Key, Sum>;

  Key KeyOf(const model::Chunk& chunk, const ChunkKey& key) {
    const auto [stack, thread, measure] = key;
    return {StackNumber(chunk.constants, stack),
            dictionary_.String(std::to_string(chunk.process.pid)),
            dictionary_.String(chunk.constants.threads[thread].name()), measure};
  }

  uint32_t Number(const Measure& measure) {
    const auto found = std::find_if(measures_.begin(), measures_.end(), [&](const Measure& other) {
      return other.name == measure.name;
    });
    if (found != measures_.end()) {
      if (!found->has_weight()) *found = measure;
      return found - measures_.begin();
    }
    if (measures_.size() == kMaxMeasures) {
      throw Error(fmt::format(
          "over {} event types have stacks, too many for a .pb.gz file; choose some with --events",
          kMaxMeasures));
    }
    measures_.push_back(measure);
    return measures_.size() - 1;
  }

  uint32_t StackNumber(const model::Constants& constants, Id id) {
    if (stack_numbers_[id] != 0) return stack_numbers_[id];
    const model::Stack& stack = constants.stacks[id];
    std::u32string path;
    for (const Id frame : stack.frames) {
      if (locations_[frame] == 0) locations_[frame] = dictionary_.Location(constants, frame);
      path += static_cast<char32_t>(locations_[frame]);
    }
    if (stack.truncated || path.empty()) {
      path += static_cast<char32_t>(
          dictionary_.Marker(stack.truncated ? kTruncatedFrame : kNoStackFrame));
    }
    const auto [entry, is_new] = number_of_stack_.try_emplace(std::move(path), stacks_.size() + 1);
    if (is_new) stacks_.push_back(&entry->first);
    return stack_numbers_[id] = entry->second;
  }

  // Gives, for each measure, the place of its count among a sample's values. Its weight follows.
  std::vector<int> DescribeProfile() {
    std::vector<size_t> order(measures_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return measures_[a].rank < measures_[b].rank; });
    const auto add_type = [&](const std::string& name, std::string_view unit) {
      pprof::ValueType& type = *profile_.add_sample_type();
      type.set_type(dictionary_.String(name));
      type.set_unit(dictionary_.String(unit));
    };
    std::vector<int> first_value(measures_.size());
    for (const size_t index : order) {
      const Measure& measure = measures_[index];
      first_value[index] = profile_.sample_type_size();
      add_type(measure.rank == 0 ? "samples" : measure.name + "_events", "count");
      if (measure.has_weight()) add_type(measure.name, measure.weight_unit);
      if (index == order.front())
        profile_.set_default_sample_type(profile_.sample_type().rbegin()->type());
    }
    profile_.set_time_nanos(range_.from);
    profile_.set_duration_nanos(
        static_cast<int64_t>(static_cast<uint64_t>(range_.to) - range_.from));
    if (dropped_ != 0)
      profile_.add_comment(dictionary_.String("The recording lost " + Counted(dropped_, "event")));
    return first_value;
  }

  Output& output_;
  pprof::Profile profile_;  // All but the samples.
  Dictionary dictionary_{profile_};
  std::vector<Measure> measures_;
  std::unordered_map<std::u32string, uint32_t> number_of_stack_;  // By its locations; from 1.
  std::vector<const std::u32string*> stacks_;
  Scale scale_;
  Sums sums_;
  LastLists<Sums> live_;
  model::TimeRange range_ = model::TimeRange::Empty();
  uint64_t dropped_ = 0;

  // By the ids of the chunk.
  std::vector<uint32_t> locations_, stack_numbers_;
  std::map<ChunkKey, Sum> chunk_sums_;
};

}  // namespace

std::unique_ptr<model::Sink> MakePprof(Output& output) { return std::make_unique<Pprof>(output); }

}  // namespace tailfin::exports
