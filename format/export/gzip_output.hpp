// An Output that compresses with gzip on the way to another.
#pragma once

#include <memory>

#include "common/base/output_file.hpp"

struct z_stream_s;

namespace tailfin::exports {

class GzipOutput final : public Output {
 public:
  explicit GzipOutput(Output& next);
  GzipOutput(const GzipOutput&) = delete;
  GzipOutput& operator=(const GzipOutput&) = delete;
  ~GzipOutput() override;

  void Write(std::string_view bytes) override;
  void Finish();

 private:
  void Deflate(std::string_view bytes, int flush);

  Output& next_;
  std::unique_ptr<z_stream_s> stream_;
};

}  // namespace tailfin::exports
