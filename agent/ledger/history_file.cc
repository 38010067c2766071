#include "agent/ledger/history_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <set>

#include "agent/api/decode.h"
#include "agent/api/encode.h"

namespace bindd {
namespace {

// Some two thousand jobs. It is small because the files lie in memory.
constexpr off_t kFullHistory = off_t{512} << 10;
constexpr int kJobsOfAPage = 64;
constexpr size_t kBytesOfAPage = size_t{64} << 10;

Result<EndedBinding> read_ended(std::string_view line) {
  BINDD_ASSIGN(const json::object object, parse_json_object(line));
  BINDD_ASSIGN(EndedBinding ended, decode_answer<EndedBinding>(object));
  if (ended.version != kHistoryVersion) return invalid("the line has another version");
  return ended;
}

}  // namespace

HistoryFile::HistoryFile(std::string path) : path_(std::move(path)) {
  // PATH.old comes before PATH, whose lines have no order where one file served all users.
  std::set<std::string, std::greater<>> suffixes;
  const std::filesystem::path stem(path_);
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator(stem.parent_path(), ignored)) {
    const std::string name = file.path().filename();
    if (name.starts_with(stem.filename().string()))
      suffixes.insert(name.substr(stem.filename().string().size()));
  }
  for (const std::string& suffix : suffixes) {
    const Result<std::string> text = read_file(path_ + suffix);
    if (!text) continue;
    for (const std::string_view line : split(*text, '\n')) {
      if (const Result<EndedBinding> ended = read_ended(line))
        note(*ended, suffix, line.data() - text->data(), line.size());
    }
  }
  std::ranges::stable_sort(entries_, {}, &Entry::order);
  if (!entries_.empty()) last_order_ = entries_.back().order;
  for (const Entry& entry : entries_) last_loaded_ = std::max(last_loaded_, entry.grant);
  drop_earlier_endings();
}

// A damaged journal can lose a release, and the binding then ends a second time.
void HistoryFile::drop_earlier_endings() {
  std::map<std::pair<GrantNumber, std::string>, int> endings;
  for (const Entry& entry : entries_) ++endings[{entry.grant, entry.job.id}];
  std::erase_if(entries_,
                [&](const Entry& entry) { return --endings[{entry.grant, entry.job.id}] > 0; });
}

void HistoryFile::note(const EndedBinding& ended, const std::string& suffix, off_t offset,
                       size_t bytes) {
  entries_.push_back(
      {{ended.job, ended.source, ended.creator}, ended.grant, ended.order, suffix, offset, bytes});
}

void HistoryFile::forget(const std::string& suffix) {
  std::erase_if(entries_, [&](const Entry& entry) { return entry.suffix == suffix; });
}

void HistoryFile::add(EndedBinding ended) {
  ended.order = ++last_order_;
  if (!path_.empty()) unwritten_.push_back(std::move(ended));
}

// Gives the file's size.
off_t HistoryFile::open_to_append(const std::string& suffix) {
  struct stat status{};
  if (suffix == open_suffix_ && fstat(file_.get(), &status) == 0 && status.st_nlink > 0 &&
      status.st_size < kFullHistory) {
    return status.st_size;
  }
  const std::string path = path_ + suffix;
  if (stat(path.c_str(), &status) == 0 && status.st_size >= kFullHistory) {
    if (rename(path.c_str(), (path + ".old").c_str()) != 0) unlink(path.c_str());
    forget(suffix + ".old");
    for (Entry& entry : entries_) {
      if (entry.suffix == suffix) entry.suffix += ".old";
    }
  }
  // Commands are not for everybody to read.
  file_.reset(open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  open_suffix_ = suffix;
  const off_t size = lseek(file_.get(), 0, SEEK_END);
  if (size == 0) forget(suffix);  // the file may have been removed
  // Half a line would spoil the next.
  char last = '\n';
  const bool is_cut = pread(file_.get(), &last, 1, size - 1) == 1 && last != '\n';
  return is_cut && write_all(file_.get(), "\n") ? size + 1 : size;
}

void HistoryFile::flush() {
  for (const EndedBinding& ended : unwritten_) {
    const std::string suffix = '.' + std::to_string(ended.uid);
    const std::string line = encode(ended) + '\n';
    const off_t offset = open_to_append(suffix);
    if (write_all(file_.get(), line)) {
      const bool has_ended_before = ended.grant <= last_loaded_ &&
                                    std::ranges::count(entries_, ended.grant, &Entry::grant) > 0;
      note(ended, suffix, offset, line.size());
      if (has_ended_before) drop_earlier_endings();
    } else {
      file_.reset();
    }
  }
  unwritten_.clear();
}

std::vector<EndedBinding> HistoryFile::page(const HistoryCall& call) {
  flush();
  auto entry = entries_.rbegin();
  if (call.before) {
    entry = std::ranges::find(entry, entries_.rend(), *call.before, &Entry::grant);
    if (entry != entries_.rend()) ++entry;
  }
  const JobName& name = call.job;
  std::vector<EndedBinding> found;
  std::map<std::string, UniqueFd> files;  // by suffix
  int left = std::min(call.last.value_or(kJobsOfAPage), kJobsOfAPage);
  for (size_t bytes = 0; entry != entries_.rend() && left > 0 && bytes < kBytesOfAPage; ++entry) {
    const JobKey& job = entry->job;
    if ((!name.id.empty() && job.id != name.id) || (name.source && job.source != *name.source) ||
        (name.creator && job.creator != *name.creator)) {
      continue;
    }
    --left;
    bytes += entry->bytes;
    std::string line(entry->bytes, ' ');
    UniqueFd& file = files[entry->suffix];
    if (!file) file.reset(open((path_ + entry->suffix).c_str(), O_RDONLY | O_CLOEXEC));
    if (pread(file.get(), line.data(), line.size(), entry->offset) < 0) continue;
    if (Result<EndedBinding> ended = read_ended(line)) found.push_back(*std::move(ended));
  }
  return found;
}

}  // namespace bindd
