// The bindings that have ended, on disk. Each line is a JSON object that names its own version:
//
//   {"version":1,"job":"42","grant":7,"cpus":"0-3","since":1800000000,"ended":1800003600,...}
//
// The jobs of each owner go to PATH.UID, and a full file becomes PATH.UID.old. So a user displaces
// only their own jobs. The history never fails a call: a line that cannot be written is dropped,
// and a line that cannot be read is skipped.
#pragma once

#include <string>
#include <vector>

#include "agent/api/messages.h"
#include "agent/base/file.h"
#include "agent/ledger/holding.h"

namespace bindd {

inline constexpr int kHistoryVersion = 1;

// Renaming a key changes the format's version. Adding a key with a default does not.
struct EndedBinding {
  int version = kHistoryVersion;
  std::string job;
  GrantNumber grant = 0;
  CpuSet cpus;
  int64_t since = 0;
  int64_t ended = 0;
  std::string binding;
  CpuSet mems;
  std::vector<CpuSet> slots;  // empty if a single slot has all the CPUs
  std::vector<std::string> gpus;
  std::string source;
  uid_t uid = 0;
  uid_t creator = 0;
  std::string parent;
  GrantNumber parent_grant = 0;
  Instance instance = Instance::kSet;
  Enforcement enforcement = Enforcement::kNone;
  Milliseconds queued = 0;
  std::string command;
  uid_t command_user = 0;
  std::optional<Milliseconds> cpu_time;
  std::optional<Milliseconds> held_time;
  int64_t mem_bytes = 0;
  int64_t peak_mem_bytes = 0;
  int64_t oom_kills = 0;
  bool ended_unseen = false;
  uint64_t order = 0;  // orders the endings across all users' files

  static void fields(auto& self, auto&& field) {
    field(always("version"), self.version);
    field(always("job"), self.job);
    field(always("grant"), self.grant);
    field(always("cpus"), self.cpus);
    field(always("since"), self.since);
    field(always("ended"), self.ended);
    field(if_any("binding"), self.binding);
    field(if_any("mems"), self.mems);
    field(if_any("slots"), self.slots);
    field(if_any("gpus"), self.gpus);
    field(if_any("source"), self.source);
    field(if_any("uid"), self.uid);
    field(if_any("creator"), self.creator);
    field(if_any("parent"), self.parent);
    field(if_any("parent_grant"), self.parent_grant);
    field(if_any("instance"), self.instance);
    field(if_any("enforcement"), self.enforcement);
    field(if_any("queued_ms"), self.queued);
    field(if_any("command"), self.command);
    field(if_any("command_user"), self.command_user);
    field(if_any("cpu_ms"), self.cpu_time);
    field(if_any("held_ms"), self.held_time);
    field(if_any("mem_bytes"), self.mem_bytes);
    field(if_any("peak_mem_bytes"), self.peak_mem_bytes);
    field(if_any("oom_kills"), self.oom_kills);
    field(if_any("ended_unseen"), self.ended_unseen);
    field(if_any("order"), self.order);
  }
};

class HistoryFile {
 public:
  // Reads every file whose name begins with `path`. If `path` is empty, no history is kept.
  explicit HistoryFile(std::string path);
  HistoryFile(const HistoryFile&) = delete;
  HistoryFile& operator=(const HistoryFile&) = delete;
  ~HistoryFile() { flush(); }

  // This does no I/O. flush() writes the line.
  void add(EndedBinding ended);
  void flush();

  // Returns the newest endings first. A page is short, so the agent can make grants between pages.
  std::vector<EndedBinding> page(const HistoryCall& call);

  GrantNumber last_loaded() const { return last_loaded_; }

 private:
  // Where a line is, so that a page reads no other lines.
  struct Entry {
    JobKey job;
    GrantNumber grant = kNoGrant;
    uint64_t order = 0;
    std::string suffix;  // the end of the file's name, after the path
    off_t offset = 0;
    size_t bytes = 0;
  };

  void note(const EndedBinding& ended, const std::string& suffix, off_t offset, size_t bytes);
  void forget(const std::string& suffix);
  void drop_earlier_endings();
  off_t open_to_append(const std::string& suffix);

  std::string path_;
  std::vector<Entry> entries_;  // oldest first
  uint64_t last_order_ = 0;
  GrantNumber last_loaded_ = 0;  // the highest grant in the files of earlier agents
  std::vector<EndedBinding> unwritten_;
  UniqueFd file_;
  std::string open_suffix_;
};

}  // namespace bindd
