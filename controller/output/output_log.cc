#include "controller/output/output_log.h"

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "common/base/posix.h"
#include "common/file_lock.h"
#include "common/log.h"

namespace muster::controller {
namespace {

// Several of the largest chunk that a shepherd sends, and well below what gRPC clients accept.
constexpr size_t kReadBytes = 256 << 10;

constexpr uint64_t kOnlookerBytes = 1 << 20;

// How many of `bytes` make up whole chunks.
size_t WholeChunkBytes(const std::string& bytes) {
  constexpr uint32_t kChunkTag = 0x0a;  // Field 1, delimited by its length.
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(bytes.data()),
                                            static_cast<int>(bytes.size()));
  size_t whole = 0;
  int length = 0;
  while (in.ReadTag() == kChunkTag && in.ReadVarintSizeAsInt(&length) && in.Skip(length)) {
    whole = in.CurrentPosition();
  }
  return whole;
}

}  // namespace

void MemoryLog::Append(std::string chunks) {
  const uint64_t offset = std::exchange(end_, end_ + chunks.size());
  pieces_.push_back({offset, std::move(chunks)});
}

OutputLog::Piece MemoryLog::Read(uint64_t offset) const {
  const auto found = std::ranges::lower_bound(pieces_, offset, {}, &Piece::offset);
  return found == pieces_.end() ? Piece{end_} : *found;
}

void MemoryLog::Release(uint64_t offset) {
  while (!pieces_.empty() && pieces_.front().offset < offset &&
         pieces_.front().offset + kOnlookerBytes < end_) {
    pieces_.pop_front();
  }
}

DiskLog::DiskLog(std::string directory, uint64_t max_bytes)
    : directory_(std::move(directory)), max_bytes_(max_bytes) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(directory_, error), end; !error && entry != end;
       entry.increment(error)) {
    File file{.size = entry->file_size(error)};
    if (!error && absl::SimpleAtoi(entry->path().filename().string(), &file.offset)) {
      files_.push_back(file);
    }
  }
  std::ranges::sort(files_, {}, &File::offset);
  if (!files_.empty()) end_ = files_.back().offset + files_.back().size;
}

std::string DiskLog::PathOf(const File& file) const { return Cat(directory_, "/", file.offset); }

// A file of an earlier controller may end in half a chunk, so it is never added to.
void DiskLog::StartFile() {
  if (!files_.empty() && files_.back().size == 0) {
    unlink(PathOf(files_.back()).c_str());
    files_.pop_back();
  }
  uint64_t kept = 0;
  for (const File& file : files_) kept += file.size;
  for (; !files_.empty() && kept > max_bytes_ / 2 && files_.size() > 1; files_.pop_front()) {
    kept -= files_.front().size;
    unlink(PathOf(files_.front()).c_str());
  }
  MakePrivateDirectory(directory_).IgnoreError();
  files_.push_back({.offset = end_});
  writing_.Reset(
      open(PathOf(files_.back()).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
}

void DiskLog::Append(std::string chunks) {
  if (!writing_ || files_.back().size + chunks.size() > max_bytes_ / 2) StartFile();
  if (writing_ && WriteAll(writing_.get(), chunks)) {
    files_.back().size += chunks.size();
  } else {
    if (!std::exchange(failed_, true)) {
      log::Error("output is being lost: cannot write to ", directory_, ": ", ErrorText(errno));
    }
    writing_.Reset();
  }
  end_ += chunks.size();
}

OutputLog::Piece DiskLog::Read(uint64_t offset) const {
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

}  // namespace muster::controller
