// Output in files. Each job has a directory, in which a file is named by the offset of its first
// byte. Where only the newest is kept there are two, and the older goes when the newer has half the
// limit.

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
#include "controller/output/output_store.h"
#include "controller/store/disk.h"

namespace muster::controller {
namespace {

// What output leaves free on a large disk, for the store's records.
constexpr int64_t kRecordBytes = 256 << 20;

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
using OutputFiles = std::vector<OutputFile>;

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

OutputStore::Extent ExtentOfFiles(const OutputFiles& files) {
  OutputStore::Extent extent;
  for (const OutputFile& file : files) {
    extent.bytes += static_cast<int64_t>(file.size);
    extent.end = file.offset + file.size;
  }
  return extent;
}

OutputPiece ReadFrom(const std::string& directory, uint64_t offset) {
  // Several of the largest chunk that a shepherd sends, and well below what gRPC clients accept.
  constexpr size_t kReadBytes = 256 << 10;
  const OutputFiles files = FilesIn(directory);
  for (const OutputFile& file : files) {
    offset = std::max(offset, file.offset);
    if (offset >= file.offset + file.size) continue;
    std::string bytes(std::min<uint64_t>(kReadBytes, file.offset + file.size - offset), '\0');
    const Fd fd(open(Cat(directory, "/", file.offset).c_str(), O_RDONLY | O_CLOEXEC));
    const ssize_t count =
        pread(fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset - file.offset));
    bytes.resize(std::max<ssize_t>(count, 0));
    bytes.resize(WholeChunkBytes(bytes));
    if (!bytes.empty()) return {offset, std::move(bytes)};
  }
  return {ExtentOfFiles(files).end};
}

// The file that a piece goes into, with its size before that. Old files make way for a new one.
OutputFile FileFor(const std::string& directory, const OutputPiece& piece, uint64_t keep_bytes) {
  OutputFiles files = FilesIn(directory);
  const auto remove = [&](OutputFiles::iterator file) {
    unlink(Cat(directory, "/", file->offset).c_str());
    files.erase(file);
  };
  while (!files.empty() && files.back().offset > piece.offset) remove(files.end() - 1);
  if (!files.empty() && files.back().offset + files.back().size >= piece.offset) {
    const OutputFile last{files.back().offset, piece.offset - files.back().offset};
    if (last.size == 0 || piece.end() - last.offset <= keep_bytes / 2) return last;
    std::ignore = truncate(Cat(directory, "/", last.offset).c_str(), static_cast<off_t>(last.size));
  }
  while (files.size() > 1 && static_cast<uint64_t>(ExtentOfFiles(files).bytes) > keep_bytes / 2)
    remove(files.begin());
  return {.offset = piece.offset};
}

// What is left is an empty file, named by the end. Making it so takes no room.
void EmptyFiles(const std::string& directory) {
  const OutputFiles files = FilesIn(directory);
  if (files.empty()) return;
  const std::string mark = Cat(directory, "/", ExtentOfFiles(files).end);
  rename(Cat(directory, "/", files.back().offset).c_str(), mark.c_str());
  std::ignore = truncate(mark.c_str(), 0);
  for (const OutputFile& file : files) {
    if (const std::string path = Cat(directory, "/", file.offset); path != mark)
      unlink(path.c_str());
  }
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

// The functions above wait for the disk, and are called only through OnDisk.
class FileOutputStore final : public OutputStore {
 public:
  explicit FileOutputStore(Options options) : options_(std::move(options)) {}

  void Load(const Store::Committed& done) override {
    OnDisk(
        [directory = options_.directory] {
          std::map<JobId, Extent> found;
          ForEachNumbered(directory, [&](const auto& entry, uint64_t id) {
            found[JobId{id}] = ExtentOfFiles(FilesIn(entry.path()));
          });
          return found;
        },
        [this, done](const std::map<JobId, Extent>& found) {
          for (const auto& [id, extent] : found) SetExtent(id, extent);
          done(absl::OkStatus());
        });
  }

  // What has been taken from a node must be written, and so must remarks. The reserve is for them.
  void Append(JobId id, OutputPiece piece, uint64_t keep_bytes,
              const Store::Committed& done) override {
    constexpr int64_t kOverheadBytes = 16 << 10;
    OnDisk(
        [directory = DirectoryOf(id), piece = std::move(piece), keep_bytes, reserve = reserve_,
         sync = options_.disk_thread != nullptr] {
          const OutputFile file = FileFor(directory, piece, keep_bytes);
          int error = AppendTo(directory, file, piece.bytes, sync);
          if ((error == ENOSPC || error == EDQUOT) &&
              reserve->Draw(std::ssize(piece.bytes) + kOverheadBytes))
            error = AppendTo(directory, file, piece.bytes, sync);
          return std::pair(error, ExtentOfFiles(FilesIn(directory)));
        },
        [this, id, done](const std::pair<int, Extent>& written) {
          if (written.first == 0) SetExtent(id, written.second);
          if (options_.disk_thread) Measure(LogFailure);
          if (written.first == 0) return done(absl::OkStatus());
          done(absl::ResourceExhaustedError(
              Cat("cannot write to ", DirectoryOf(id), ": ", ErrorText(written.first))));
        });
  }

  void Read(JobId id, uint64_t offset, const Reply<OutputPiece>& done) override {
    OnDisk([directory = DirectoryOf(id), offset] { return ReadFrom(directory, offset); }, done);
  }

  void Empty(JobId id) override {
    SetExtent(id, {.end = ExtentOf(id).end});
    Delete([directory = DirectoryOf(id)] { EmptyFiles(directory); });
  }

  void Drop(JobId id) override {
    if (!extents().contains(id)) return;
    EraseExtent(id);
    Delete([directory = DirectoryOf(id)] {
      std::error_code ignored;
      std::filesystem::remove_all(directory, ignored);
    });
  }

  int64_t Room() override { return capacity_ - total_bytes(); }

  // Output takes at most half of the file system, and leaves room for the records to grow.
  void Measure(const Store::Committed& done) override {
    OnDisk(
        [directory = options_.directory, reserve = reserve_] {
          MakePrivateDirectory(directory).IgnoreError();
          const int64_t lack = reserve->TopUp();
          // The state's own directory is there even if this one could not be made.
          return std::pair(lack, SpaceAt(std::filesystem::path(directory).parent_path()));
        },
        [this, done, deletions = deletions_](const auto& measured) {
          const auto& [lack, disk] = measured;
          // Output that has been given up since is still on the disk that was measured.
          if (deletions != deletions_) return done(absl::OkStatus());
          capacity_ = lack > 0 ? total_bytes() - lack : INT64_MAX / 2;
          if (disk) {
            const int64_t free = disk->free - std::min(kRecordBytes, disk->size / 8);
            capacity_ = std::min({capacity_, disk->size / 2, total_bytes() + free});
          }
          done(absl::OkStatus());
        });
  }

  // Each costs a sync.
  size_t piece_bytes() const override { return 4 << 20; }

 private:
  // Has `work` done off the loop, and passes its result to `then`.
  void OnDisk(auto work, auto then) const {
    if (!options_.disk_thread) return then(work());
    options_.disk_thread->Run([work = std::move(work), then = std::move(then)]() mutable {
      return std::function<void()>(
          [then = std::move(then), result = work()]() mutable { then(std::move(result)); });
    });
  }

  void Delete(auto work) {
    ++deletions_;
    OnDisk([work = std::move(work)] { return work(), 0; }, [](int /*nothing*/) {});
  }

  std::string DirectoryOf(JobId id) const { return Cat(options_.directory, "/", Number(id)); }

  const Options options_;
  // The disk's thread may outlive this object.
  const std::shared_ptr<Reserve> reserve_ = std::make_shared<Reserve>(options_.directory);
  int64_t capacity_ = INT64_MAX / 2;  // For the output of all jobs, as it was last measured.
  uint64_t deletions_ = 0;
};

}  // namespace

std::unique_ptr<OutputStore> MakeFileOutputStore(const OutputStore::Options& options) {
  return std::make_unique<FileOutputStore>(options);
}

}  // namespace muster::controller
