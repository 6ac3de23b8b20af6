#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "common/base/file.hpp"

namespace tailfin {

// Holds bytes back for later, in a temporary file once they are many.
class Spool {
 public:
  struct Place {
    uint64_t offset = 0;
    size_t size = 0;
  };

  Place Write(std::string_view bytes) {
    if (!file_ && memory_.size() + bytes.size() > kMostInMemory) file_ = File::Temporary();
    if (file_) {
      file_->Write(bytes);
    } else {
      memory_ += bytes;
    }
    size_ += bytes.size();
    return {size_ - bytes.size(), bytes.size()};
  }

  std::string Read(Place place) const {
    if (place.size == 0) return {};
    return place.offset < memory_.size() ? memory_.substr(place.offset, place.size)
                                         : file_->Read(place.offset - memory_.size(), place.size);
  }

 private:
  static constexpr size_t kMostInMemory = 24 << 20;

  std::string memory_;
  std::optional<File> file_;
  uint64_t size_ = 0;
};

}  // namespace tailfin
