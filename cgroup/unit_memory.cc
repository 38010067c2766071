#include "cgroup/unit_memory.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <tuple>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/enforce/hierarchy.h"
#include "cgroup/systemd.h"

namespace bindd {
namespace {

constexpr const char* kMemory = "MemoryMax";
constexpr const char* kSwap = "MemorySwapMax";

// A note outlives both the agent and the service's cgroup, as the setting that it explains does.
struct Note {
  uint64_t own = 0;      // the unit's limit without bindd
  uint64_t lowered = 0;  // what the agent set last
};

// systemd reads only the files whose names end in .conf.
std::string note_path(const std::string& unit, const char* property) {
  return runtime_drop_in_of(unit, property) + ".bindd";
}

std::optional<Note> read_note(const std::string& path) {
  const Result<std::string> text = read_file(path);
  std::istringstream words(text ? *text : "");
  Note note;
  return words >> note.own >> note.lowered ? std::optional(note) : std::nullopt;
}

Result<> lower(const std::string& unit, const char* property, uint64_t limit) {
  BINDD_ASSIGN(const uint64_t present, limit_of_unit(unit, property));
  const std::string path = note_path(unit, property);
  const std::optional<Note> note = read_note(path);
  const uint64_t own = note && note->lowered == present ? note->own : present;
  const uint64_t lowered = std::min(own, limit);
  if (lowered == present) return Done{};
  BINDD_TRY(make_directories(parent_of(path)));
  if (!replace_file(path, fmt::format("{} {}\n", own, lowered), 0644))
    return errno_error(ErrorKind::kEnforcement, printable(path));
  Result<> set = set_limit_of_unit(unit, property, lowered);
  if (!set) replace_file(path, fmt::format("{} {}\n", own, present), 0644);
  return set;
}

// A limit that an admin has set since then stays.
void restore(const std::string& unit, const char* property) {
  const std::string path = note_path(unit, property);
  const std::optional<Note> note = read_note(path);
  if (!note) return;
  const Result<uint64_t> present = limit_of_unit(unit, property);
  const Result<std::string> drop_in = read_file(runtime_drop_in_of(unit, property));
  const bool is_in_force = !present || *present == note->lowered;
  if (is_in_force) std::ignore = set_limit_of_unit(unit, property, note->own);
  // Another drop-in may only be hiding the agent's value.
  const std::string value = fmt::format("={}\n", note->lowered);
  if (is_in_force || (drop_in && drop_in->find(value) != std::string::npos))
    blank_runtime_drop_in(unit, property);
  unlink(path.c_str());
  rmdir(parent_of(path).c_str());
}

}  // namespace

Result<> limit_memory_of_unit(const std::string& cgroup, int64_t bytes) {
  BINDD_TRY(lower(unit_of(cgroup), kMemory, static_cast<uint64_t>(bytes)));
  return lower(unit_of(cgroup), kSwap, 0);
}

void restore_memory_of_unit(const std::string& cgroup) {
  for (const char* property : {kMemory, kSwap}) restore(unit_of(cgroup), property);
}

}  // namespace bindd
