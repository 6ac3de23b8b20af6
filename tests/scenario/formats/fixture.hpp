#pragma once

#include <gmock/gmock.h>

#include <sstream>

#include "format/tfin/writer.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/unit/formats/samples.hpp"

namespace tailfin::testing {

inline std::string Content(const std::string& path) { return ReadWholeFile(path).value_or(""); }

inline Words Lines(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

// Gives the standard output.
inline std::string Tool(const Words& command) {
  const Outcome outcome = RunCommand(command);
  EXPECT_EQ(outcome.status, 0) << command[0] << ": " << outcome.err.substr(0, 1000);
  return outcome.out;
}

class FormatsTest : public ::testing::Test {
 protected:
  std::string Put(const std::string& name, std::string_view bytes) const {
    ReplaceFile(box_.Path(name), bytes);
    return box_.Path(name);
  }

  std::string Tfin(Sample sample) const {
    return Put("sample.tfin", Encode(tfin::MakeWriter, sample));
  }

  std::string Convert(const std::string& path, const std::string& name,
                      const Words& options = {}) const {
    box_.MustRun(Words{"convert", path, "-o", box_.Path(name)} + options);
    return box_.Path(name);
  }

  Sandbox box_;
};

}  // namespace tailfin::testing
