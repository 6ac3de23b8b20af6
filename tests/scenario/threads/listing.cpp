#include "tests/scenario/threads/listing.hpp"

#include <boost/json/parse.hpp>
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

}  // namespace tailfin::testing
