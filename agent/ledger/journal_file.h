// One file of the journal's format. It keeps disk space allocated beyond its end, so that holdings
// can still be ended when the disk is full.
#pragma once

#include <string>
#include <string_view>

#include "agent/base/file.h"

namespace bindd {

class JournalFile {
 public:
  enum class Outlives { kAgent, kPowerCut };

  JournalFile(std::string path, Outlives outlives) : path_(std::move(path)), outlives_(outlives) {}

  const std::string& path() const { return path_; }
  // Whether the path still leads to the file that is being written.
  bool is_in_place() const;
  bool is_worth_compacting() const { return size_ >= compact_at_; }

  // Whoever reads the path finds all of the old text or all of the new.
  Result<> replace(std::string_view text, size_t spare_bytes);
  // Continues to append to the existing file, which must be undamaged.
  void reopen();
  // Fails and adds nothing, unless `spare_bytes` of disk space remain after the line.
  Result<> append(std::string_view line, size_t spare_bytes);

 private:
  // A node with a full disk should send jobs elsewhere, so this error is a refusal.
  Error cannot_write() const;
  bool sync(int fd) const;

  std::string path_;
  Outlives outlives_;
  UniqueFd file_;
  FileIdentity identity_;
  size_t size_ = 0;
  size_t allocated_ = 0;
  size_t refused_ = 0;  // the size of the last disk allocation that failed
  size_t compact_at_ = 0;
};

}  // namespace bindd
