#include "daemon/runtime/log.hpp"

#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <boost/json/serialize.hpp>

#include "common/base/text.hpp"

namespace tailfin::daemon {
namespace {

std::shared_ptr<spdlog::logger> AsJson(std::shared_ptr<spdlog::logger> logger) {
  logger->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%fZ","level":"%l",%v})",
                      spdlog::pattern_time_type::utc);
  logger->flush_on(spdlog::level::info);
  logger->set_error_handler([](const std::string&) {});  // A full disk leaves nobody to tell.
  return logger;
}

std::shared_ptr<spdlog::logger>& Logger() {
  static auto logger = AsJson(spdlog::stderr_logger_mt("tailfind"));
  return logger;
}

std::string Quoted(std::string_view text) {
  return boost::json::serialize(boost::json::string_view(ValidUtf8(text)));
}

void Log(spdlog::level::level_enum level, const std::string& message,
         std::initializer_list<LogField> fields) {
  std::string members = R"("message":)" + Quoted(message);
  for (const auto& [name, value] : fields) {
    const int64_t* const number = std::get_if<int64_t>(&value);
    members += ',' + Quoted(name) + ':' +
               (number != nullptr ? std::to_string(*number) : Quoted(std::get<1>(value)));
  }
  Logger()->log(level, members);
}

}  // namespace

void LogToFile(const std::string& path) {
  Logger() = AsJson(spdlog::rotating_logger_mt("daemon", path, 256 << 10, 1));
}

void LogInfo(const std::string& message, std::initializer_list<LogField> fields) {
  Log(spdlog::level::info, message, fields);
}

void LogWarning(const std::string& message, std::initializer_list<LogField> fields) {
  Log(spdlog::level::warn, message, fields);
}

}  // namespace tailfin::daemon
