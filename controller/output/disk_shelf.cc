// Output in files.

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/base/posix.h"
#include "common/file_lock.h"
#include "common/text.h"
#include "controller/output/shelf.h"
#include "controller/store/disk.h"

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

struct OutputFile {
  uint64_t offset = 0;
  uint64_t size = 0;
};
using OutputFiles = std::deque<OutputFile>;

// Calls `visit` with each entry whose name is a number, and that number.
void ForEachNumbered(const std::string& directory, const auto& visit) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    if (uint64_t number = 0; absl::SimpleAtoi(entry->path().filename().string(), &number))
      visit(*entry, number);
  }
}

OutputFiles FilesIn(const std::string& directory) {
  OutputFiles files;
  ForEachNumbered(directory, [&](const std::filesystem::directory_entry& entry, uint64_t offset) {
    std::error_code error;
    if (const uint64_t size = entry.file_size(error); !error) files.push_back({offset, size});
  });
  std::ranges::sort(files, {}, &OutputFile::offset);
  return files;
}

uint64_t TotalOf(const OutputFiles& files) {
  uint64_t bytes = 0;
  for (const OutputFile& file : files) bytes += file.size;
  return bytes;
}

// Returns errno, or 0. Whatever a write that failed has left in the file goes.
int AppendTo(const std::string& directory, OutputFile file, const std::string& bytes, bool sync) {
  if (file.size == 0 && !MakePrivateDirectory(directory).ok()) return errno;
  const Fd fd(open(Cat(directory, "/", file.offset).c_str(),
                   O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!fd || ftruncate(fd.get(), static_cast<off_t>(file.size)) != 0 || !WriteAll(fd.get(), bytes))
    return errno;
  if (!sync) return 0;
  if (fdatasync(fd.get()) != 0) return errno;
  return file.size > 0 || (SyncDirectory(directory) && SyncDirectory(directory + "/..")) ? 0
                                                                                         : errno;
}

class DiskShelf final : public Shelf {
 public:
  explicit DiskShelf(Options options) : options_(std::move(options)) {}

  void Load(const Store::Committed& done) override {
    ForEachNumbered(options_.directory, [this](const auto& entry, uint64_t id) {
      NoteSize(JobId{id}, TotalOf(FilesIn(entry.path())));
    });
    done(absl::OkStatus());
  }

  std::unique_ptr<OutputLog> Open(JobId id) override { return std::make_unique<Log>(*this, id); }

  // What is left is an empty file, named by the end. Making it so takes no room.
  void Empty(JobId id) override {
    NoteSize(id, 0);
    const std::string prefix = DirectoryOf(id) + "/";
    const OutputFiles files = FilesIn(prefix);
    if (files.empty()) return;
    const std::string mark = Cat(prefix, files.back().offset + files.back().size);
    rename(Cat(prefix, files.back().offset).c_str(), mark.c_str());
    std::ignore = truncate(mark.c_str(), 0);
    for (const OutputFile& file : files) {
      if (const std::string path = Cat(prefix, file.offset); path != mark) unlink(path.c_str());
    }
  }

  void Drop(JobId id) override {
    NoteDropped(id);
    std::error_code ignored;
    std::filesystem::remove_all(DirectoryOf(id), ignored);
  }

  // Output takes at most half of the file system, and leaves room for the records to grow.
  int64_t Room() override {
    constexpr int64_t kRecordBytes = 256 << 20;
    if (!std::exchange(made_directory_, true))
      MakePrivateDirectory(options_.directory).IgnoreError();
    const int64_t lack = reserve_->TopUp();
    const int64_t most = lack > 0 ? -lack : INT64_MAX;
    // The state's own directory is there even if this one could not be made.
    const std::optional<DiskSpace> disk =
        SpaceAt(std::filesystem::path(options_.directory).parent_path());
    if (!disk) return most;
    return std::min({most, disk->size / 2 - total_bytes(),
                     disk->free - std::min(kRecordBytes, disk->size / 8)});
  }

 private:
  class Log final : public OutputLog {
   public:
    // The directory is made when there is something to put in it.
    Log(DiskShelf& shelf, JobId id) : shelf_(shelf), id_(id), directory_(shelf.DirectoryOf(id)) {}

    void Load(const Store::Committed& done) override {
      files_ = FilesIn(directory_);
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
      const auto written = [this, end = piece.end(), done](const absl::Status& status) {
        if (!status.ok()) return done(status);
        end_ = end;
        files_.back().size = end - files_.back().offset;
        shelf_.NoteSize(id_, TotalOf(files_));
        done(status);
      };
      shelf_.Write(directory_, files_.back(), std::move(piece.bytes), written);
    }

    // Each costs a sync.
    size_t piece_bytes() const override { return std::min<uint64_t>(4 << 20, max_bytes_ / 8); }

    Piece Read(uint64_t offset) const override {
      // Several of the largest chunk that a shepherd sends, and well below what gRPC clients
      // accept.
      constexpr size_t kReadBytes = 256 << 10;
      for (const OutputFile& file : files_) {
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
    std::string PathOf(const OutputFile& file) const { return Cat(directory_, "/", file.offset); }

    void StartFile(uint64_t offset) {
      for (; TotalOf(files_) > max_bytes_ / 2 && files_.size() > 1; files_.pop_front())
        unlink(PathOf(files_.front()).c_str());
      files_.push_back({.offset = offset});
    }

    DiskShelf& shelf_;
    const JobId id_;
    const std::string directory_;
    OutputFiles files_;
  };

  // What has been taken from a node must be written, and so must remarks. The reserve is for them.
  void Write(const std::string& directory, OutputFile file, std::string bytes,
             const Store::Committed& done) {
    constexpr int64_t kOverheadBytes = 16 << 10;
    auto work = [directory, file, bytes = std::move(bytes), reserve = reserve_,
                 sync = options_.writer != nullptr] {
      int error = AppendTo(directory, file, bytes, sync);
      if ((error == ENOSPC || error == EDQUOT) && reserve->Draw(std::ssize(bytes) + kOverheadBytes))
        error = AppendTo(directory, file, bytes, sync);
      if (error == 0) return absl::OkStatus();
      return absl::ResourceExhaustedError(
          Cat("cannot write to ", directory, ": ", ErrorText(error)));
    };
    options_.writer ? options_.writer->Run(std::move(work), done) : done(work());
  }

  std::string DirectoryOf(JobId id) const { return Cat(options_.directory, "/", Number(id)); }

  const Options options_;
  bool made_directory_ = false;
  // The writer may outlive the shelf.
  const std::shared_ptr<Reserve> reserve_ = std::make_shared<Reserve>(options_.directory);
};

}  // namespace

std::unique_ptr<Shelf> MakeDiskShelf(const Shelf::Options& options) {
  return std::make_unique<DiskShelf>(options);
}

}  // namespace muster::controller
