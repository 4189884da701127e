// Output in files.

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "common/base/posix.h"
#include "common/file_lock.h"
#include "common/text.h"
#include "controller/output/shelf.h"

namespace muster::controller {
namespace {

// How many of `bytes` make up whole chunks.
size_t WholeChunkBytes(const std::string& bytes) {
  constexpr uint32_t kChunkTag = 0x0a;  // Field 1, delimited by its length.
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                                            static_cast<int>(bytes.size()));
  size_t whole = 0;
  int length = 0;
  while (in.ReadTag() == kChunkTag && in.ReadVarintSizeAsInt(&length) && in.Skip(length))
    whole = in.CurrentPosition();
  return whole;
}

class DiskLog final : public OutputLog {
 public:
  // The directory is made when there is something to put in it.
  DiskLog(std::string directory, uint64_t max_bytes)
      : directory_(std::move(directory)), max_bytes_(max_bytes) {}

  void Load(const Store::Committed& done) override {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(directory_, error), end; !error && entry != end;
         entry.increment(error)) {
      File file{.size = entry->file_size(error)};
      if (!error && absl::SimpleAtoi(entry->path().filename().string(), &file.offset))
        files_.push_back(file);
    }
    std::ranges::sort(files_, {}, &File::offset);
    if (!files_.empty()) end_ = files_.back().offset + files_.back().size;
    done(absl::OkStatus());
  }

  void CutAt(uint64_t offset) override {
    if (files_.empty()) return;
    end_ = std::max(offset, files_.back().offset);
    files_.back().size = end_ - files_.back().offset;
  }

  void Append(Piece piece, const Store::Committed& done) override {
    if (files_.empty() || files_.back().offset + files_.back().size != piece.offset ||
        (files_.back().size > 0 && files_.back().size + piece.bytes.size() > max_bytes_ / 2)) {
      StartFile(piece.offset);
    }
    if ((writing_ || OpenLast()) && WriteAll(writing_.get(), piece.bytes)) {
      files_.back().size += piece.bytes.size();
      end_ = piece.end();
      return done(absl::OkStatus());
    }
    const std::string cause = ErrorText(errno);
    writing_.Reset();
    done(absl::ResourceExhaustedError(Cat("cannot write to ", directory_, ": ", cause)));
  }

  Piece Read(uint64_t offset) const override {
    // Several of the largest chunk that a shepherd sends, and well below what gRPC clients accept.
    constexpr size_t kReadBytes = 256 << 10;
    for (const File& file : files_) {
      offset = std::max(offset, file.offset);
      if (offset >= file.offset + file.size) continue;
      std::string bytes(std::min<uint64_t>(kReadBytes, file.offset + file.size - offset), '\0');
      const Fd fd(open(PathOf(file).c_str(), O_RDONLY | O_CLOEXEC));
      const ssize_t count =
          pread(fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset - file.offset));
      bytes.resize(std::max<ssize_t>(count, 0));
      bytes.resize(WholeChunkBytes(bytes));
      if (!bytes.empty()) return {offset, std::move(bytes)};
    }
    return {end_};
  }

 private:
  struct File {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  std::string PathOf(const File& file) const { return Cat(directory_, "/", file.offset); }

  void StartFile(uint64_t offset) {
    writing_.Reset();
    uint64_t kept = 0;
    for (const File& file : files_) kept += file.size;
    for (; kept > max_bytes_ / 2 && files_.size() > 1; files_.pop_front()) {
      kept -= files_.front().size;
      unlink(PathOf(files_.front()).c_str());
    }
    files_.push_back({.offset = offset});
  }

  // Whatever a write that failed has left in it goes.
  bool OpenLast() {
    MakePrivateDirectory(directory_).IgnoreError();
    writing_.Reset(
        open(PathOf(files_.back()).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    return writing_ && ftruncate(writing_.get(), static_cast<off_t>(files_.back().size)) == 0;
  }

  const std::string directory_;
  const uint64_t max_bytes_;
  std::deque<File> files_;
  Fd writing_;  // The last of `files_`, once we have added to it.
};

class DiskShelf final : public Shelf {
 public:
  explicit DiskShelf(Options options) : options_(std::move(options)) {}

  std::unique_ptr<OutputLog> Open(JobId id) override {
    return std::make_unique<DiskLog>(DirectoryOf(id), options_.max_bytes_per_job);
  }

  void Drop(JobId id) override {
    std::error_code ignored;
    std::filesystem::remove_all(DirectoryOf(id), ignored);
  }

 private:
  std::string DirectoryOf(JobId id) const { return Cat(options_.directory, "/", Number(id)); }

  const Options options_;
};

}  // namespace

std::unique_ptr<Shelf> MakeDiskShelf(const Shelf::Options& options) {
  return std::make_unique<DiskShelf>(options);
}

}  // namespace muster::controller
