#include "agent/ledger/history_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>

#include "agent/api/decode.h"
#include "agent/api/encode.h"

namespace bindd {
namespace {

// Some two thousand jobs. It is small because the files lie in memory, and are read in one go.
constexpr off_t kFullHistory = off_t{512} << 10;

}  // namespace

void HistoryFile::add(const EndedBinding& ended) {
  if (path_.empty()) return;
  Encoder(unwritten_).write(ended);
  unwritten_ += '\n';
}

void HistoryFile::open_file() {
  // Commands are not for everybody to read.
  file_.reset(open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  // Half a line would spoil the next.
  char last = '\n';
  if (pread(file_.get(), &last, 1, lseek(file_.get(), 0, SEEK_END) - 1) == 1 && last != '\n')
    unwritten_.insert(0, 1, '\n');
}

void HistoryFile::flush() {
  if (unwritten_.empty()) return;
  struct stat status{};
  if (fstat(file_.get(), &status) != 0 || status.st_nlink == 0) {
    open_file();
    fstat(file_.get(), &status);
  }
  if (status.st_size >= kFullHistory) {
    if (rename(path_.c_str(), (path_ + ".old").c_str()) != 0) unlink(path_.c_str());
    open_file();
  }
  if (!write_all(file_.get(), unwritten_)) file_.reset();
  unwritten_.clear();
}

void HistoryFile::read(std::string_view job, std::optional<GrantNumber> before,
                       const std::function<bool(EndedBinding)>& take) {
  if (path_.empty()) return;
  flush();
  // Looking for this first spares parsing most lines.
  std::string sign = "\"job\":";
  if (!job.empty()) Encoder(sign).write(job);
  const std::string start = fmt::format("\"grant\":{},", before.value_or(0));
  for (const std::string& path : {path_, path_ + ".old"}) {
    const Result<std::string> text = read_file(path);
    if (!text) continue;
    std::vector<std::string_view> lines = split(*text, '\n');
    std::ranges::reverse(lines);
    for (const std::string_view line : lines) {
      if (before) {
        if (line.find(start) != std::string_view::npos) before.reset();
        continue;
      }
      if (line.find(sign) == std::string_view::npos) continue;
      const Result<json::object> object = parse_json_object(line);
      Result<EndedBinding> ended = object ? decode_answer<EndedBinding>(*object) : object.error();
      if (!ended || ended->version != kHistoryVersion) continue;
      if (!take(*std::move(ended))) return;
    }
  }
}

}  // namespace bindd
