// Usage: hanging_files FOLDER FILE
// Mounts a FUSE file system on FOLDER, in which every name is a copy of FILE, and prints "ready".
// After the line "hang" it holds back its answers, and prints "waiting" at the first request. After
// "answer" it gives them. It repeats each of those lines, and ends with its input.
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace {

constexpr uint64_t kFileNode = 2;

int device;
std::string contents;

template <class Body>
std::string BytesOf(const Body& body) {
  return {reinterpret_cast<const char*>(&body), sizeof body};
}

template <class Body>
Body ReadAt(const std::string& request, size_t offset) {
  Body body{};
  request.copy(reinterpret_cast<char*>(&body), sizeof body, offset);
  return body;
}

fuse_attr AttributesOf(uint64_t node) {
  fuse_attr attributes{};
  attributes.ino = node;
  attributes.mode = (node == kFileNode ? S_IFREG : S_IFDIR) | 0755;
  attributes.nlink = 1;
  attributes.size = node == kFileNode ? contents.size() : 0;
  return attributes;
}

// Nothing may be cached, so every use of a name or of its attributes comes here.
void Answer(const std::string& request) {
  const auto header = ReadAt<fuse_in_header>(request, 0);
  std::string body;
  int error = 0;
  switch (header.opcode) {
    case FUSE_INIT: {
      fuse_init_out version{};
      version.major = FUSE_KERNEL_VERSION;
      version.minor = FUSE_KERNEL_MINOR_VERSION;
      body = BytesOf(version);
      break;
    }
    case FUSE_LOOKUP: {
      fuse_entry_out entry{};
      entry.nodeid = kFileNode;
      entry.attr = AttributesOf(kFileNode);
      body = BytesOf(entry);
      break;
    }
    case FUSE_GETATTR:
      body = BytesOf(fuse_attr_out{0, 0, 0, AttributesOf(header.nodeid)});
      break;
    case FUSE_OPEN:
      body = BytesOf(fuse_open_out{0, FOPEN_KEEP_CACHE, 0});
      break;
    case FUSE_READ: {
      const auto wanted = ReadAt<fuse_read_in>(request, sizeof header);
      if (wanted.offset < contents.size()) body = contents.substr(wanted.offset, wanted.size);
      break;
    }
    case FUSE_STATFS:
      body = BytesOf(fuse_statfs_out{});
      break;
    case FUSE_FLUSH:
    case FUSE_RELEASE:
      break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
      return;
    default:
      error = -ENOSYS;
  }
  const auto size = static_cast<uint32_t>(sizeof(fuse_out_header) + body.size());
  const std::string reply = BytesOf(fuse_out_header{size, error, header.unique}) + body;
  if (write(device, reply.data(), reply.size()) < 0 && errno != ENOENT) perror("reply");
}

std::string ReadSome(int descriptor) {
  static char buffer[1 << 17];
  const ssize_t size = read(descriptor, buffer, sizeof buffer);
  return size > 0 ? std::string(buffer, size) : std::string();
}

}  // namespace

int main(int /*count*/, char** arguments) {
  // A test that dies with a file open here cannot end before this process does.
  alarm(240);
  const int source = open(arguments[2], O_RDONLY);
  for (std::string part; !(part = ReadSome(source)).empty();) contents += part;
  device = open("/dev/fuse", O_RDWR | O_NONBLOCK);
  const std::string options =
      "rootmode=40000,user_id=0,group_id=0,allow_other,fd=" + std::to_string(device);
  if (mount("hanging", arguments[1], "fuse", 0, options.c_str()) != 0) return perror("mount"), 1;
  dprintf(STDOUT_FILENO, "ready\n");

  bool hangs = false;
  std::vector<std::string> requests;
  for (pollfd inputs[] = {{STDIN_FILENO, POLLIN, 0}, {device, POLLIN, 0}};
       poll(inputs, 2, -1) > 0;) {
    if (inputs[0].revents != 0) {
      const std::string line = ReadSome(STDIN_FILENO);
      if (line.empty()) break;
      hangs = line == "hang\n";
      dprintf(STDOUT_FILENO, "%s", line.c_str());
    } else if (std::string request = ReadSome(device); !request.empty()) {
      if (hangs && requests.empty()) dprintf(STDOUT_FILENO, "waiting\n");
      requests.push_back(std::move(request));
    }
    if (hangs) continue;
    for (const std::string& request : requests) Answer(request);
    requests.clear();
  }
  umount2(arguments[1], MNT_DETACH);
}
