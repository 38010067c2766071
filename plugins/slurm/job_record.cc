#include "plugins/slurm/job_record.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "agent/api/json.h"
#include "agent/base/file.h"
#include "agent/base/text.h"

namespace bindd::slurm {
namespace {

std::string path_of(const Site& site, const std::string& job) {
  return fmt::format("{}/{}.json", site.state_dir, job);
}

}  // namespace

Result<JobRecord> JobRecord::load(const Site& site, const std::string& job) {
  BINDD_ASSIGN(const std::string text, read_file(path_of(site, job)));
  BINDD_ASSIGN(const json::object saved, parse_json_object(text).context(path_of(site, job)));
  return JobRecord{.job = job,
                   .request = std::string(text_at(saved, "request")),
                   .cpus_per_node = std::string(text_at(saved, "cpus_per_node")),
                   .gpus = std::string(text_at(saved, "gpus")),
                   .reservation = std::string(text_at(saved, "reservation")),
                   .tasks = static_cast<int>(integer_at(saved, "tasks")),
                   .restarts = static_cast<int>(integer_at(saved, "restarts")),
                   .decided = flag_at(saved, "decided"),
                   .chooser = static_cast<Chooser>(integer_at(saved, "chooser")),
                   .refusal = std::string(text_at(saved, "refusal"))};
}

void JobRecord::remove(const Site& site, const std::string& job) {
  unlink(path_of(site, job).c_str());
}

Result<> JobRecord::save(const Site& site) const {
  const json::object saved = {{"request", printable(request)},
                              {"cpus_per_node", cpus_per_node},
                              {"gpus", gpus},
                              {"reservation", printable(reservation)},
                              {"tasks", tasks},
                              {"restarts", restarts},
                              {"decided", decided},
                              {"chooser", static_cast<int>(chooser)},
                              {"refusal", printable(refusal)}};
  if (mkdir(site.state_dir.c_str(), 0755) != 0 && errno != EEXIST) {
    return errno_error(ErrorKind::kUnreachable, site.state_dir);
  }
  const std::string path = path_of(site, job);
  const std::string draft = path + ".new";
  const UniqueFd file(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), json::serialize(saved)) ||
      rename(draft.c_str(), path.c_str()) != 0) {
    return errno_error(ErrorKind::kUnreachable, path);
  }
  return Done{};
}

}  // namespace bindd::slurm
