#include "daemon/log.hpp"

#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace tailfin::daemon {
namespace {

std::shared_ptr<spdlog::logger>& Logger() {
  static auto logger = spdlog::stderr_logger_mt("tailfind");
  return logger;
}

}  // namespace

void LogToFile(const std::string& path) {
  Logger() = spdlog::rotating_logger_mt("daemon", path, 256 << 10, 1);
  Logger()->flush_on(spdlog::level::info);
}

void LogInfo(const std::string& message) { Logger()->log(spdlog::level::info, message); }
void LogWarning(const std::string& message) { Logger()->log(spdlog::level::warn, message); }

}  // namespace tailfin::daemon
