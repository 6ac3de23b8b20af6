// Findings for a terminal, a script and a pull request. `file` is what the next command should
// read.
#pragma once

#include <span>
#include <string>

#include "tools/explain/finding.hpp"

namespace tailfin::explain {

using Findings = std::span<const Finding>;

std::string PlainSummary(const Finding& finding);
std::string NextCommand(const Finding& finding, const std::string& file);
// "2 problems", or "No problem was found".
std::string Headline(Findings findings);

std::string AsText(Findings findings, const std::string& file);
// `before` is put in front of each command, and makes the file if there is none yet.
std::string AsJson(Findings findings, const std::string& file, const std::string& before);
// A list, without a heading.
std::string AsMarkdown(Findings findings, const std::string& file, const std::string& before = "");

}  // namespace tailfin::explain
