// The tables of --profile; docs/profiles.md describes them. Each is of the methods that `pattern`
// matches, has the row that matters most first, and ends in two columns of names.
#pragma once

#include "tools/analysis/code_counts.hpp"
#include "tools/analysis/name_pattern.hpp"
#include "tools/analysis/sampled_calls.hpp"
#include "tools/analysis/table.hpp"

namespace tailfin::analysis {

Table InvocationTable(const CodeCounts& counts, const NamePattern& pattern);
Table BranchTable(const CodeCounts& counts, const NamePattern& pattern);
Table SwitchTable(const CodeCounts& counts, const NamePattern& pattern);
Table LoopTable(const CodeCounts& counts, const NamePattern& pattern);
Table CallSiteTable(const CodeCounts& counts, const NamePattern& pattern);
Table TypeCheckTable(const CodeCounts& counts, const NamePattern& pattern);
// Of the calls whose caller or callee matches.
Table CallGraphTable(const CodeCounts& counts, const SampledCalls& sampled,
                     const NamePattern& pattern);

}  // namespace tailfin::analysis
