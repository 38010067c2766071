#include "agent/ledger/journal_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr size_t kLeastWorthCompacting = size_t{1} << 20;
constexpr size_t kBlock = 4096;
constexpr int kAppend = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW;

size_t whole_blocks(size_t bytes) { return (bytes + kBlock - 1) / kBlock * kBlock; }

// Other failures say that space cannot be set aside here, not that there is none.
bool allocate(int fd, size_t from, size_t to) {
  return fallocate(fd, FALLOC_FL_KEEP_SIZE, from, to - from) == 0 ||
         (errno != ENOSPC && errno != EDQUOT);
}

}  // namespace

Error JournalFile::cannot_write() const {
  return errno_error(ErrorKind::kBusy, "the agent cannot record the change in " + printable(path_));
}

bool JournalFile::sync(int fd) const { return outlives_ == Outlives::kAgent || fsync(fd) == 0; }

bool JournalFile::is_in_place() const { return file_ && identity_.size_at(path_) == size_; }

Result<> JournalFile::replace(std::string_view text, size_t spare_bytes) {
  compact_at_ = size_ + kLeastWorthCompacting;  // if this fails, try again later
  const std::string draft = path_ + ".new";
  const size_t allocated = whole_blocks(text.size() + spare_bytes);
  UniqueFd file(open(draft.c_str(), kAppend | O_CREAT | O_TRUNC, 0600));
  if (!file || !allocate(file.get(), 0, allocated) || !write_all(file.get(), text) ||
      !sync(file.get()) || rename(draft.c_str(), path_.c_str()) != 0) {
    Error error = cannot_write();
    unlink(draft.c_str());
    return error;
  }
  file_ = std::move(file);
  identity_ = FileIdentity(file_.get());
  size_ = text.size();
  allocated_ = allocated;
  refused_ = 0;
  compact_at_ = std::max(kLeastWorthCompacting, 4 * size_);
  const UniqueFd folder(open(path_.substr(0, path_.rfind('/')).c_str(), O_RDONLY | O_CLOEXEC));
  if (sync(folder.get())) return Done{};
  Error error = cannot_write();
  file_.reset();  // it has a change that will be undone
  return error;
}

void JournalFile::reopen() {
  file_.reset(open(path_.c_str(), kAppend));
  identity_ = FileIdentity(file_.get());
  allocated_ = size_ = std::max<off_t>(lseek(file_.get(), 0, SEEK_END), 0);
  compact_at_ = kLeastWorthCompacting;
}

Result<> JournalFile::append(std::string_view line, size_t spare_bytes) {
  // Once the disk is full it stays so for every claim, and not only for those with long records.
  const size_t needed = std::max(whole_blocks(size_ + line.size() + spare_bytes), refused_);
  if (spare_bytes > 0 && needed > allocated_) {
    refused_ = allocate(file_.get(), allocated_, needed) ? 0 : needed;
    if (refused_ > 0) return cannot_write();
    allocated_ = needed;
  }
  if (!write_all(file_.get(), line) || !sync(file_.get())) {
    Error error = cannot_write();
    // Half a line would spoil the next.
    if (ftruncate(file_.get(), static_cast<off_t>(size_)) != 0) file_.reset();
    allocated_ = size_;
    return error;
  }
  size_ += line.size();
  return Done{};
}

}  // namespace bindd
