// Which nodes a job may get, and which nodes bindd knows.
#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <utility>

#include "agent/config/node_description.h"
#include "plugins/slurm/controller/submit/submit.h"

extern "C" {
#include <src/common/extra_constraints.h>
#include <src/slurmctld/reservation.h>
}

namespace bindd::slurm {
namespace {

// Slurm rejects a job with longer text, but only after this plugin has run.
constexpr size_t kLongestText = 2048;

std::string_view bounded(const char* text) { return text_of(text).substr(0, kLongestText); }

class NodeSet {
 public:
  NodeSet() : bits_(bit_alloc(node_record_count)) {}
  explicit NodeSet(char* hostlist) {
    if (hostlist != nullptr) node_name2bitmap(hostlist, /*best_effort=*/true, &bits_, nullptr);
  }
  NodeSet(const NodeSet&) = delete;
  NodeSet& operator=(const NodeSet&) = delete;
  ~NodeSet() { FREE_NULL_BITMAP(bits_); }

  bool has(const node_record_t& node) const { return bits_ && bit_test(bits_, node.index); }
  int size() const { return bits_ ? bit_set_count(bits_) : 0; }
  void add(const node_record_t& node) { bit_set(bits_, node.index); }
  void add(bitstr_t* nodes) {
    if (nodes != nullptr) bit_or(bits_, nodes);
  }
  std::string names() const {
    char* list = bitmap2node_name(bits_);
    std::string copy(text_of(list));
    xfree(list);
    return copy;
  }

 private:
  bitstr_t* bits_ = nullptr;
};

// What a job asks of each of its nodes.
class NodeFilter {
 public:
  explicit NodeFilter(const job_desc_msg_t& job)
      : job_(job), gres_(read_gres(bounded(job.tres_per_node))) {
    for (const char* list : {job.tres_per_socket, job.tres_per_task, job.tres_per_job}) {
      for (Gres gres : read_gres(bounded(list))) {
        if (list == job.tres_per_job && job.max_nodes != 1) gres.count = gres.count > 0 ? 1 : 0;
        gres_.push_back(std::move(gres));
      }
    }
    if (text_of(job.extra).size() < kLongestText) extra_constraints_parse(job.extra, &extra_);
  }
  NodeFilter(const NodeFilter&) = delete;
  NodeFilter& operator=(const NodeFilter&) = delete;
  ~NodeFilter() { extra_constraints_free_null(&extra_); }

  bool passes(const node_record_t& node) {
    const config_record_t& config = *node.config_ptr;
    const auto lacks = [](auto asked, auto unset, uint64_t has) {
      return asked != unset && asked > has;
    };
    const bool is_for_each_cpu = (job_.pn_min_memory & MEM_PER_CPU) != 0;
    if ((!is_for_each_cpu && job_.pn_min_memory > config.real_memory) ||
        lacks(job_.pn_min_cpus, NO_VAL16, node.cpus) ||
        lacks(job_.pn_min_tmp_disk, NO_VAL, config.tmp_disk) ||
        lacks(job_.sockets_per_node, NO_VAL16, node.tot_sockets) ||
        lacks(job_.cores_per_socket, NO_VAL16, node.cores) ||
        lacks(job_.threads_per_core, NO_VAL16, node.threads) ||
        !extra_constraints_test(extra_, node.extra_data)) {
      return false;
    }
    // Until a node has registered, only its line in slurm.conf has its GRES.
    const Texts texts{text_of(config.feature), text_of(node.gres ? node.gres : config.gres)};
    const auto [verdict, is_new] = verdicts_.emplace(texts, false);
    if (is_new) verdict->second = passes(texts);
    return verdict->second;
  }

 private:
  using Texts = std::pair<std::string_view, std::string_view>;  // features and GRES

  bool passes(const Texts& texts) const {
    const std::vector<Gres> has = read_gres(texts.second);
    return meets_constraint(texts.first, bounded(job_.features)) &&
           std::ranges::all_of(gres_, [&](const Gres& asked) {
             return count_gres(has, asked.name, asked.type) >= asked.count;
           });
  }

  const job_desc_msg_t& job_;
  std::vector<Gres> gres_;
  elem_t* extra_ = nullptr;
  std::map<Texts, bool> verdicts_;
};

std::vector<const part_record_t*> partitions_of(const job_desc_msg_t& job,
                                                const slurmctld_resv_t* reservation) {
  std::vector<const part_record_t*> partitions;
  if (bounded(job.partition).empty()) {
    partitions.push_back(reservation && reservation->part_ptr ? reservation->part_ptr
                                                              : default_part_loc);
  }
  for (const std::string_view name : split(bounded(job.partition), ',')) {
    if (!name.empty()) partitions.push_back(find_part_record(std::string(name).data()));
  }
  std::erase(partitions, nullptr);
  return partitions;
}

Result<const NodeKind*> kind_of(const Cluster& cluster, const node_record_t& node) {
  return cluster.kind_of(text_of(node.name), geometry_of(node));
}

// Where Slurm cannot load bindd's select plugin, it goes on with its own, from a later folder.
bool is_select_plugin_loaded() {
  Dl_info own{};
  if (dladdr(&kLongestText, &own) == 0) return false;
  const auto path = std::filesystem::path(own.dli_fname).replace_filename("select_cons_tres.so");
  void* plugin = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return plugin != nullptr && dlclose(plugin) == 0;
}

}  // namespace

UsableNodes usable_nodes(const Cluster& cluster, const job_desc_msg_t& job) {
  NodeSet reserved;
  bool keeps_to_reserved = false;
  const slurmctld_resv_t* reservation = nullptr;
  for (const std::string_view name : split(bounded(job.reservation), ',')) {
    reservation = name.empty() ? nullptr : find_resv_name(std::string(name).data());
    if (reservation == nullptr) continue;
    reserved.add(reservation->node_bitmap);
    keeps_to_reserved = (reservation->flags & (RESERVE_FLAG_FLEX | RESERVE_FLAG_ANY_NODES)) == 0;
  }
  UsableNodes usable{.partitions = partitions_of(job, reservation)};
  NodeSet covered;
  NodeSet uncovered;
  for (const part_record_t* partition : usable.partitions) {
    (cluster.covers(partition->name) ? covered : uncovered).add(partition->node_bitmap);
  }
  const NodeSet listed(job.req_nodes);
  const NodeSet excluded(job.exc_nodes);
  const int most_nodes =
      given(job.max_nodes)
          .value_or(given(job.num_tasks).value_or(given(job.min_nodes).value_or(1)));
  const bool keeps_to_listed = listed.size() >= most_nodes;
  NodeFilter filter(job);
  const node_record_t* node = nullptr;
  for (int index = 0; (node = next_node(&index)) != nullptr; ++index) {
    if ((!covered.has(*node) && !uncovered.has(*node)) || excluded.has(*node) ||
        (keeps_to_reserved && !reserved.has(*node)) || (keeps_to_listed && !listed.has(*node)) ||
        !filter.passes(*node)) {
      continue;
    }
    UsableNodes::Count* count = &usable.others;
    if (const Result<const NodeKind*> kind = kind_of(cluster, *node); kind && covered.has(*node)) {
      auto known =
          std::ranges::find_if(usable.kinds, [&](auto& one) { return one.first == *kind; });
      if (known == usable.kinds.end()) known = usable.kinds.insert(known, {*kind, {}});
      count = &known->second;
    }
    ++count->nodes;
    if (listed.has(*node)) ++count->listed;
  }
  return usable;
}

std::string report_on_nodes(const Cluster& cluster, std::string_view asker) {
  std::string report;
  const auto say = [&](std::string_view key, const auto& value) {
    report += fmt::format("{} {}={}\n", kDoctorsWord, key, value);
  };
  for (const std::string& fault : cluster.faults()) say("fault", fault);
  NodeSet unknown;
  NodeSet stale;
  std::string difference;
  const node_record_t* node = nullptr;
  for (int index = 0; (node = next_node(&index)) != nullptr; ++index) {
    const auto is_covered = [&](void* partition) {
      return cluster.covers(static_cast<const part_record_t*>(partition)->name);
    };
    if (std::none_of(node->part_pptr, node->part_pptr + node->part_cnt, is_covered)) continue;
    const Result<const NodeKind*> kind = kind_of(cluster, *node);
    if (kind) {
      if (node->name == asker) say("checksum", cluster.checksum_of(asker));
    } else if (kind.error().kind == ErrorKind::kNotFound) {
      unknown.add(*node);
    } else {
      stale.add(*node);
      if (difference.empty())
        difference = fmt::format("for {}, {}", node->name, kind.error().message);
    }
  }
  say("unknown", unknown.names());
  say("stale", stale.names());
  say("difference", difference);
  say("selects", is_select_plugin_loaded() ? "yes" : "no");
  return report;
}

}  // namespace bindd::slurm
