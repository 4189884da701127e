#include "common/base/output_ring.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <filesystem>

#include "common/base/posix.h"

namespace muster {
namespace {

constexpr size_t kRingBytes = 8 << 20;

std::string NameOfRing(const std::string& token) { return "muster-output-" + token; }

}  // namespace

struct OutputRing::Layout {
  std::atomic<bool> claimed;
  std::atomic<uint64_t> freed;
  alignas(64) std::array<char, kRingBytes> bytes;
};

OutputRing::Layout& OutputRing::layout() const {
  return *reinterpret_cast<Layout*>(mapping_.data());
}

std::shared_ptr<const OutputRing> OutputRing::Create() {
  OutputRing ring;
  const std::string token = RandomHex(16);
  ring.file_.Reset(memfd_create(NameOfRing(token).c_str(), MFD_CLOEXEC));
  if (ftruncate(ring.file_.get(), sizeof(Layout)) != 0) return nullptr;
  ring.address_ = {getpid(), ring.file_.get(), token};
  ring.mapping_ = Mapping(ring.file_.get(), sizeof(Layout), PROT_READ | PROT_WRITE);
  return ring.mapping_ ? std::make_shared<OutputRing>(std::move(ring)) : nullptr;
}

std::optional<OutputRing> OutputRing::Claim(const Address& address) {
  const std::string path =
      "/proc/" + std::to_string(address.pid) + "/fd/" + std::to_string(address.fd);
  // It is not really opened until it is known to be the ring.
  const Fd handle(open(path.c_str(), O_PATH | O_CLOEXEC));
  std::error_code missing;
  struct stat status {};
  if (std::filesystem::read_symlink(PathOfFd(handle.get()), missing) !=
          "/memfd:" + NameOfRing(address.token) + " (deleted)" ||
      fstat(handle.get(), &status) != 0 || status.st_size != sizeof(Layout) ||
      status.st_uid != geteuid())
    return std::nullopt;
  const Fd file(open(PathOfFd(handle.get()).c_str(), O_RDWR | O_CLOEXEC));
  OutputRing ring;
  ring.mapping_ = Mapping(file.get(), sizeof(Layout), PROT_READ | PROT_WRITE);
  if (!ring.mapping_ || ring.layout().claimed.exchange(true)) return std::nullopt;
  return ring;
}

char* OutputRing::Room(size_t bytes) {
  const size_t to_end = kRingBytes - written_ % kRingBytes;
  const uint64_t position = written_ + (to_end < bytes ? to_end : 0);
  if (position + bytes - layout().freed > kRingBytes) return nullptr;
  written_ = position;
  return &layout().bytes[position % kRingBytes];
}

uint64_t OutputRing::Keep(std::string_view piece) {
  const uint64_t position = written_ + (piece.data() - &layout().bytes[written_ % kRingBytes]);
  written_ = position + piece.size();
  return position;
}

std::string_view OutputRing::Read(uint64_t position, size_t bytes) const {
  return std::string_view(layout().bytes.data(), kRingBytes).substr(position % kRingBytes, bytes);
}

void OutputRing::FreeUpTo(uint64_t position) const { layout().freed = position; }

}  // namespace muster
