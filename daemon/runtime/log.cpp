#include "daemon/runtime/log.hpp"

#include <fmt/chrono.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <ctime>

#include "common/base/text.hpp"

namespace tailfin::daemon {
namespace {

std::shared_ptr<spdlog::logger> WithBareLines(std::shared_ptr<spdlog::logger> logger) {
  logger->set_pattern("%v");
  logger->flush_on(spdlog::level::info);
  logger->set_error_handler([](const std::string&) {});  // A full disk leaves nobody to tell.
  return logger;
}

std::shared_ptr<spdlog::logger>& Logger() {
  static auto logger = WithBareLines(spdlog::stderr_logger_mt("tailfind"));
  return logger;
}

std::string UtcNow() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:06}Z", fmt::gmtime(now.tv_sec), now.tv_nsec / 1000);
}

void Log(spdlog::level::level_enum level, const std::string& message,
         std::initializer_list<LogField> fields) {
  boost::json::object line{{"time", UtcNow()},
                           {"level", level == spdlog::level::warn ? "warning" : "info"},
                           {"message", ValidUtf8(message)}};
  for (const auto& [name, value] : fields) {
    if (const int64_t* const number = std::get_if<int64_t>(&value)) {
      line[name] = *number;
    } else {
      line[name] = ValidUtf8(std::get<std::string_view>(value));
    }
  }
  Logger()->log(level, boost::json::serialize(line));
}

}  // namespace

void LogToFile(const std::string& path) {
  Logger() = WithBareLines(spdlog::rotating_logger_mt("daemon", path, 256 << 10, 1));
}

void LogInfo(const std::string& message, std::initializer_list<LogField> fields) {
  Log(spdlog::level::info, message, fields);
}

void LogWarning(const std::string& message, std::initializer_list<LogField> fields) {
  Log(spdlog::level::warn, message, fields);
}

}  // namespace tailfin::daemon
