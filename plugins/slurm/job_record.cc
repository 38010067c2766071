#include "plugins/slurm/job_record.h"

#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <optional>

#include "agent/api/decode.h"
#include "agent/api/encode.h"
#include "agent/base/file.h"
#include "agent/base/text.h"

namespace bindd::slurm {
namespace {

std::string path_of(const Settings& settings, uint32_t job, std::string_view kind = "json") {
  return fmt::format("{}/{}.{}", settings.state_dir, job, kind);
}

Result<> write_whole(const Settings& settings, const std::string& path, std::string_view text,
                     mode_t mode) {
  BINDD_TRY(make_directories(settings.state_dir));
  if (replace_file(path, text, mode)) return Done{};
  return errno_error(ErrorKind::kUnreachable, path);
}

// What release 0.1 stored for a job that may still be running: nobody (0), the agent (1) or Slurm
// (2) had chosen the CPUs of the job's binding.
struct ReleasedRecord {
  std::optional<int> chooser;

  static void fields(auto& self, auto&& field) { field(if_any("chooser"), self.chooser); }

  void convert(JobRecord& record) const {
    record.is_bound |= chooser > 0;
    record.slurm_chose |= chooser == 2 || !record.slurms_cpus.empty();
  }
};

}  // namespace

Result<JobRecord> JobRecord::load(const Settings& settings, uint32_t job) {
  const std::string path = path_of(settings, job);
  BINDD_ASSIGN(const std::string text, read_file(path));
  BINDD_ASSIGN(const json::object saved, parse_json_object(text).context(path));
  BINDD_ASSIGN(JobRecord record, decode_answer<JobRecord>(saved).context(path));
  BINDD_ASSIGN(const ReleasedRecord released, decode_answer<ReleasedRecord>(saved).context(path));
  released.convert(record);
  record.job = job;
  return record;
}

std::vector<JobRecord> JobRecord::load_all(const Settings& settings) {
  std::vector<JobRecord> records;
  std::error_code no_directory;
  for (const auto& entry : std::filesystem::directory_iterator(settings.state_dir, no_directory)) {
    const Result<int64_t> job = parse_integer(entry.path().stem().string(), 1, UINT32_MAX);
    if (!job || entry.path().extension() != ".json") continue;
    if (Result<JobRecord> record = load(settings, *job)) records.push_back(*std::move(record));
  }
  return records;
}

void JobRecord::remove(const Settings& settings, uint32_t job) {
  unlink(path_of(settings, job).c_str());
  unlink(path_of(settings, job, "unbound").c_str());
}

Result<> JobRecord::save(const Settings& settings) const {
  return write_whole(settings, path_of(settings, job), encode(*this), 0600);
}

Result<> JobRecord::show_as_unbound(const Settings& settings) const {
  return write_whole(settings, path_of(settings, job, "unbound"), unbound + '\n', 0644);
}

}  // namespace bindd::slurm
