#include "tests/scenario/threads/listing.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_to.hpp>

namespace tailfin::testing {

Listing Listing::Of(const Sandbox& sandbox, const Words& arguments) {
  namespace json = boost::json;
  const json::value printed = json::parse(sandbox.MustRun(Words{"threads", "--json"} + arguments));
  const auto text = [](const json::value& value) {
    return value.is_null() ? "" : std::string(value.as_string());
  };
  Listing listing{
      text(printed.at("time")), {}, json::value_to<std::vector<Words>>(printed.at("deadlocks"))};
  for (const json::value& thread : printed.at("threads").as_array()) {
    const auto stack = json::value_to<Words>(thread.at("stack"));
    Words places = stack;
    for (size_t index = 0; index < places.size(); ++index) {
      const json::value& line = thread.at("lines").at(index);
      if (!line.is_null()) places[index] += ':' + std::to_string(line.as_int64());
    }
    listing.threads[text(thread.at("name"))] = {thread.at("tid").as_int64(),
                                                thread.at("virtual").as_bool(),
                                                text(thread.at("state")),
                                                stack,
                                                places,
                                                thread.at("truncated").as_bool(),
                                                text(thread.at("waitingFor")),
                                                text(thread.at("owner"))};
  }
  return listing;
}

std::vector<ViewRow> ViewRows(const Sandbox& sandbox, const Words& arguments) {
  const boost::json::value parsed =
      boost::json::parse(sandbox.MustRun(Words{"view"} + arguments + Words{"--json"}));
  std::vector<ViewRow> rows;
  for (const boost::json::value& object : parsed.as_array()) {
    ViewRow& row = rows.emplace_back();
    for (const auto& [key, value] : object.as_object()) {
      row[std::string(key)] =
          value.is_string() ? std::string(value.as_string()) : boost::json::serialize(value);
    }
  }
  return rows;
}

bool MayReadOtherProcesses() {
  return geteuid() == 0 ||
         ReadWholeFile("/proc/sys/kernel/yama/ptrace_scope").value_or("0").starts_with('0');
}

}  // namespace tailfin::testing
