#include "plugins/slurm/controller/cluster.h"

#include <algorithm>
#include <filesystem>
#include <list>
#include <optional>
#include <utility>

#include "agent/base/environment.h"
#include "agent/base/file.h"
#include "agent/base/hostlist.h"
#include "agent/base/text.h"
#include "agent/client/adapter.h"
#include "agent/config/node_description.h"
#include "agent/placement/view/window.h"
#include "agent/service/admit/policy.h"

namespace bindd::slurm {
namespace {

// A file of a thousand bad lines must not fill the log.
constexpr size_t kMostFaults = 10;

// Reading a pipe or a device could stop the controller for ever.
Result<> check_is_plain_file(const std::filesystem::path& path) {
  std::error_code unseen;
  if (!std::filesystem::is_other(path, unseen)) return Done{};
  return invalid(fmt::format("{} is not a plain file", printable(path.string())));
}

Result<Request> with_policy(const Config& config, PartialRequest asked, std::string_view gpus) {
  BINDD_ASSIGN(const Spec spec, apply_policy(config, {std::move(asked)}, std::nullopt, gpus));
  Request request = *spec.request;
  if (!spec.request.has(RequestKey::kStrategy) && request.sort.empty() && !has_window(request)) {
    request.strategy = Strategy::kTight;
  }
  return request;
}

}  // namespace

// The nodes that have one description. Slurm may still give them different geometries.
struct Cluster::Described {
  std::string checksum;
  Occupancy host;
  std::list<std::pair<Geometry, Result<NodeKind>>> kinds;
};

std::string request_word(std::span<char* const> spank_job_env) {
  for (const char* variable : spank_job_env) {
    std::string_view entry = variable == nullptr ? "" : variable;
    // The controller adds this prefix after the submission plugins have run.
    if (entry.starts_with("SPANK_")) entry.remove_prefix(entry.find('_') + 1);
    if (entry.starts_with("BINDD_REQUEST=")) return std::string(entry.substr(entry.find('=') + 1));
  }
  return "";
}

Cluster::Cluster() : config_(std::make_unique<Config>(Config{.enabled = false})) {}
Cluster::~Cluster() = default;

std::unique_ptr<Cluster> Cluster::load() {
  std::unique_ptr<Cluster> cluster(new Cluster);
  const std::string named(environment("BINDD_CONFIG"));
  const std::filesystem::path path = named.empty() ? kSystemConfig : named;
  const auto read = [&]() -> Result<> {
    BINDD_TRY(check_is_plain_file(path));
    BINDD_ASSIGN(*cluster->config_,
                 load_config(named.empty() ? std::nullopt : std::optional(named)));
    return cluster->read_descriptions(path.parent_path() / kNodesFile);
  };
  if (const Result<> done = read(); !done) {
    cluster->faults_.push_back(done.error().message + "; every job is left to Slurm");
  }
  return cluster;
}

Result<> Cluster::read_descriptions(const std::string& path) {
  BINDD_TRY(check_is_plain_file(path));
  BINDD_ASSIGN(std::string bytes, read_file(path));
  const std::string text = decode_text(std::move(bytes));
  std::map<std::string, std::shared_ptr<Described>> by_host;
  const auto read_line = [&](std::string_view line) -> Result<> {
    BINDD_ASSIGN(const NodeDescription description, NodeDescription::parse(line));
    BINDD_ASSIGN(std::vector<std::string> names, expand_hostlist(description.nodes));
    std::shared_ptr<Described>& like = by_host[description.host];
    if (!like) {
      BINDD_ASSIGN(Occupancy host, description.compile());
      like = std::make_shared<Described>(Described{description.checksum(), std::move(host)});
    }
    for (std::string& name : names) nodes_[std::move(name)] = like;
    return Done{};
  };
  for (int number = 0; const std::string_view line : split(text, '\n')) {
    ++number;
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    if (const Result<> read = read_line(trim(line)); !read && faults_.size() < kMostFaults) {
      faults_.push_back(fmt::format("{}:{} is ignored: {}", printable(path), number,
                                    printable(read.error().message)));
    }
  }
  return Done{};
}

bool Cluster::covers(std::string_view partition) const {
  const auto& names = config_->slurm.partitions;
  return config_->enabled && !config_->observe &&
         (!names || std::ranges::find(*names, partition) != names->end());
}

bool Cluster::places_plain_jobs() const { return config_->implicit; }

Milliseconds Cluster::unsplit_wait() const { return config_->slurm.unsplit_wait; }

Result<const NodeKind*> Cluster::kind_of(std::string_view node, const Geometry& geometry) const {
  const auto found = nodes_.find(node);
  if (found == nodes_.end()) return Error{ErrorKind::kNotFound, "there is no description"};
  const std::lock_guard lock(kinds_mutex_);
  auto& kinds = found->second->kinds;
  auto known =
      std::ranges::find_if(kinds, [&](const auto& kind) { return kind.first == geometry; });
  if (known == kinds.end()) {
    known = kinds.emplace(kinds.end(), geometry, NodeKind::create(found->second->host, geometry));
  }
  BINDD_TRY(known->second);
  return &*known->second;
}

std::string Cluster::checksum_of(std::string_view node) const {
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? "" : found->second->checksum;
}

Result<Request> Cluster::request_of(std::string_view word, int tasks, std::string_view gpus) const {
  BINDD_ASSIGN(PartialRequest asked, read_users_request(word));
  if (!asked.has(RequestKey::kSlots)) {
    asked.give(RequestKey::kSlots).slots = std::clamp(tasks, 1, kMaxSlots);
  }
  return with_policy(*config_, std::move(asked), gpus);
}

// The agent places a job that asks for nothing in the same way.
Result<Request> Cluster::plain_request(const NodeKind& kind, int cores,
                                       std::string_view gpus) const {
  BINDD_ASSIGN(Request request, with_policy(*config_, {}, gpus));
  request.unit = {kind.cores_are_threads() ? 'T' : 'C', CoreKind::kPower};
  request.either_kind = true;
  request.slots = 1;
  request.amount = cores;
  return request;
}

}  // namespace bindd::slurm
