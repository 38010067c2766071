#include "agent/tools/doctor/slurm/setup.h"

#include <algorithm>
#include <filesystem>

#include "agent/base/environment.h"
#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/enforce/hierarchy.h"
#include "agent/tools/doctor/command.h"

namespace bindd::cli {
namespace {

constexpr std::string_view kCachedConf = "/run/slurm/conf/slurm.conf";
constexpr SlurmRelease kRepeatsPrologs{24, 5};

std::string find_slurm_conf() {
  if (const std::string_view path = environment("SLURM_CONF"); !path.empty()) {
    return std::string(path);
  }
  for (const std::string_view path : std::initializer_list<std::string_view>{
           "/etc/slurm/slurm.conf", kCachedConf, "/usr/local/etc/slurm.conf"}) {
    if (exists(std::string(path))) return std::string(path);
  }
  return "";
}

// From "slurm 24.11.5", or Debian's "slurm-wlm 24.11.5".
Result<SlurmRelease> parse_release(std::string_view text) {
  const std::vector<std::string_view> parts = split(text.substr(text.find(' ') + 1), '.');
  BINDD_ASSIGN(const int64_t year, parse_integer(parts.front(), 1, 255));
  BINDD_ASSIGN(const int64_t month, parse_integer(parts.size() > 1 ? parts[1] : "", 0, 255));
  return SlurmRelease{static_cast<int>(year), static_cast<int>(month)};
}

// "task/cgroup" is "cgroup".
bool is_same_word(std::string_view one, std::string_view other) {
  const auto bare = [](std::string_view word) {
    return to_lower(trim(word.substr(word.find('/') + 1)));
  };
  return bare(one) == bare(other);
}

// Where `key` is set for the whole cluster. The last such line counts.
std::vector<size_t> lines_that_set(const std::vector<SlurmLine>& lines, std::string_view key) {
  std::vector<size_t> found;
  for (size_t at = 0; at < lines.size(); ++at) {
    const SlurmLine& line = lines[at];
    if (line.starts_with("NodeName") || line.starts_with("PartitionName")) continue;
    if (line.value(key)) found.push_back(at);
  }
  return found;
}

std::optional<std::string> last_value(const std::vector<SlurmLine>& lines, std::string_view key) {
  const std::vector<size_t> found = lines_that_set(lines, key);
  return found.empty() ? std::nullopt : lines[found.back()].value(key);
}

Edits unless_idle(Edit change) {
  return change.old_text == change.new_text ? Edits() : Edits{std::move(change)};
}

bool is_yes(std::string_view text) {
  const std::string word = to_lower(text);
  return word == "yes" || word == "true" || word == "up" || word == "1";
}

// CoreSpecCount takes the last core of each socket, from the last socket back, and so on.
CpuSet counted_special_cores(const SlurmNode& node, int count, bool from_first) {
  CpuSet cores;
  for (int taken = 0; taken < std::min(count, node.cores()); ++taken) {
    const int core = taken % node.sockets * node.cores_per_socket + taken / node.sockets;
    cores.insert(from_first ? core : node.cores() - 1 - core);
  }
  return cores;
}

// From a NodeName line with its defaults, or from what scontrol shows.
Result<SlurmNode> describe_node(std::string name, const KeyValues& given, bool spec_cores_first) {
  const auto number = [&](std::string_view key, int otherwise) -> Result<int> {
    if (!given.has(key)) return otherwise;
    BINDD_ASSIGN(const int64_t value, parse_integer(given.text(key), 0, 65535).context(key));
    return std::max(static_cast<int>(value), key == "CoreSpecCount" ? 0 : 1);
  };
  SlurmNode node{.name = std::move(name), .cpus = 0, .gres = given.text("Gres")};
  node.features = given.text(given.has("Features") ? "Features" : "Feature");
  BINDD_ASSIGN(node.cores_per_socket, number("CoresPerSocket", 1));
  BINDD_ASSIGN(node.threads_per_core, number("ThreadsPerCore", 1));
  BINDD_ASSIGN(const int boards, number("Boards", 1));
  BINDD_ASSIGN(const int per_board, number("SocketsPerBoard", 0));
  for (const char* key : {"Procs", "CPUs", "CPUTot"}) {  // an old name, today's, and scontrol's
    BINDD_ASSIGN(node.cpus, number(key, node.cpus));
  }
  const int64_t per_socket = int64_t{node.cores_per_socket} * node.threads_per_core;
  const bool implies_sockets = node.cpus > 0 && node.cpus % per_socket == 0;
  BINDD_ASSIGN(
      int64_t sockets,
      number("Sockets", implies_sockets ? static_cast<int>(node.cpus / per_socket) : boards));
  if (per_board > 0) sockets = int64_t{boards} * per_board;
  if (sockets > 65535 || sockets * per_socket > 65535) return invalid("the node has too many CPUs");
  node.sockets = static_cast<int>(sockets);
  if (node.cpus != node.sockets && node.cpus != node.cores()) {
    node.cpus = node.cores() * node.threads_per_core;
  }

  BINDD_ASSIGN(const CpuSet listed,
               CpuSet::parse(given.text("CpuSpecList")).context("CpuSpecList"));
  if (listed.last() >= node.cpus) {
    return invalid(fmt::format("Slurm ignores CpuSpecList={}, as the node has {}", listed,
                               count_of(node.cpus, "CPU")));
  }
  for (const int cpu : listed) node.special_cores.insert(cpu / node.cpus_per_core());
  BINDD_ASSIGN(const int count, number("CoreSpecCount", 0));
  if (listed.empty()) node.special_cores = counted_special_cores(node, count, spec_cores_first);
  return node;
}

}  // namespace

Result<std::optional<SlurmSetup>> SlurmSetup::read(std::string path, const std::string& host) {
  SlurmSetup setup;
  setup.path_ = path.empty() ? find_slurm_conf() : std::move(path);
  if (!setup.path_.empty()) BINDD_TRY(setup.read_files(host));
  for (const char* program : {"scontrol", "slurmd"}) {
    const Result<std::string> version = setup.ask({program, "-V"});
    if (const Result<SlurmRelease> release = parse_release(version ? *version : "")) {
      setup.release_ = *release;
      break;
    }
  }
  BINDD_TRY(setup.ask_controller(host));
  if (setup.path_.empty() && !setup.running_) return std::optional<SlurmSetup>();
  return std::optional(std::move(setup));
}

Result<> SlurmSetup::read_files(const std::string& host) {
  BINDD_ASSIGN(lines_, read_slurm_file(path_));
  edited_ = lines_;
  if (lines_.empty()) return invalid(fmt::format("{} sets nothing", path_));
  if (const std::string cgroup = *path_of("cgroup.conf"); exists(cgroup)) {
    BINDD_ASSIGN(const std::vector<SlurmLine> lines, read_slurm_file(cgroup));
    constrains_cores_ = is_yes(last_value(lines, "ConstrainCores").value_or("no"));
  }
  BINDD_TRY(find_node(host));
  return find_partitions();
}

Result<> SlurmSetup::find_node(const std::string& host) {
  KeyValues defaults;
  for (size_t at = 0; at < lines_.size(); ++at) {
    if (!lines_[at].starts_with("NodeName")) continue;
    KeyValues given = defaults;
    given.merge(lines_[at].settings());
    if (to_lower(given.text("NodeName")) == "default") {
      defaults = given;
      continue;
    }
    const std::string where = lines_[at].where();
    BINDD_ASSIGN(const auto names, expand_hostlist(given.text("NodeName")).context(where));
    BINDD_ASSIGN(const auto hosts, expand_hostlist(given.text("NodeHostname")).context(where));
    for (size_t index = 0; index < names.size(); ++index) {
      if (names[index] != host && (index >= hosts.size() || split(hosts[index], '.')[0] != host)) {
        continue;
      }
      BINDD_ASSIGN(node_, describe_node(names[index], given,
                                        lists("SchedulerParameters", "spec_cores_first"))
                              .context(where));
      node_line_ = at;
      break;
    }
  }
  return Done{};
}

Result<> SlurmSetup::find_partitions() {
  // A partition may also have this node by way of a set, which lists it or one of its features.
  const SlurmNode node = node_.value_or(SlurmNode());
  const std::vector<std::string_view> features = split(node.features, ',');
  std::vector<std::string> names{"all", to_lower(node.name)};
  for (const SlurmLine& line : lines_) {
    if (!line.starts_with("NodeSet")) continue;
    const KeyValues set = line.settings();
    BINDD_ASSIGN(const auto nodes,
                 expand_hostlist(to_lower(set.text("Nodes"))).context(line.where()));
    if (std::ranges::find_first_of(nodes, names) != nodes.end() ||
        (set.has("Feature") && std::ranges::count(features, set.text("Feature")) > 0)) {
      names.push_back(to_lower(set.text("NodeSet")));
    }
  }
  KeyValues defaults;
  for (const SlurmLine& line : lines_) {
    if (!line.starts_with("PartitionName")) continue;
    KeyValues given = defaults;
    given.merge(line.settings());
    if (to_lower(given.text("PartitionName")) == "default") {
      defaults = given;
      continue;
    }
    BINDD_ASSIGN(const auto nodes,
                 expand_hostlist(to_lower(given.text("Nodes"))).context(line.where()));
    if (!node_ || nodes.empty() ||
        std::find_first_of(nodes.begin(), nodes.end(), names.begin(), names.end()) != nodes.end()) {
      partitions_.push_back(std::move(given));
    }
  }
  return Done{};
}

Result<std::string> SlurmSetup::ask(std::vector<std::string> command) const {
  if (!path_.empty()) command.insert(command.begin(), {"env", "SLURM_CONF=" + path_});
  return output_of(std::move(command));
}

Result<> SlurmSetup::ask_controller(const std::string& host) {
  const Result<std::string> config = ask({"scontrol", "show", "config"});
  if (!config) return Done{};
  running_ = KeyValues::from_lines(*config, '=');
  // The controller shows its own cgroup.conf, which need not be this host's.
  if (path_.empty()) constrains_cores_ = is_yes(value("ConstrainCores"));

  const std::string name = node_ ? node_->name : host;
  const Result<std::string> node = ask({"scontrol", "--oneliner", "show", "node", name});
  if (!node) return Done{};
  // Until a node has registered, the controller shows none of its GRES.
  KeyValues shown;
  if (node_) shown.set("Gres", node_->gres);
  shown.merge(KeyValues::from_words(*node));
  BINDD_ASSIGN(node_, describe_node(name, shown, lists("SchedulerParameters", "spec_cores_first"))
                          .context("scontrol show node"));
  const Result<std::string> all = ask({"scontrol", "--all", "--oneliner", "show", "partition"});
  if (!all) return Done{};
  partitions_.clear();
  for (const std::string_view line : split(*all, '\n')) {
    KeyValues partition = KeyValues::from_words(line);
    BINDD_ASSIGN(const auto nodes, expand_hostlist(partition.text("Nodes")));
    if (std::count(nodes.begin(), nodes.end(), name) == 0) continue;
    partitions_.push_back(std::move(partition));
  }
  return Done{};
}

std::vector<std::string> SlurmSetup::values(std::string_view key) const {
  std::vector<std::string> values;
  if (running_) {
    if (running_->has(key)) values.push_back(running_->text(key));
    for (int at = 0; running_->has(fmt::format("{}[{}]", key, at)); ++at) {
      values.push_back(running_->text(fmt::format("{}[{}]", key, at)));
    }
    return values;
  }
  for (const size_t at : lines_that_set(lines_, key)) values.push_back(*lines_[at].value(key));
  if (!values.empty() && !repeats(key)) return {values.back()};
  return values;
}

std::string SlurmSetup::value(std::string_view key) const {
  const std::vector<std::string> all = values(key);
  return all.empty() ? "" : all.back();
}

bool SlurmSetup::repeats(std::string_view key) const {
  return (key == "Prolog" || key == "Epilog") && (!release_ || *release_ >= kRepeatsPrologs);
}

bool SlurmSetup::lists(std::string_view key, std::string_view word) const {
  const std::string list = value(key);
  return std::ranges::any_of(split(list, ','),
                             [&](std::string_view item) { return is_same_word(item, word); });
}

std::optional<std::string> SlurmSetup::path_of(std::string_view name) const {
  if (path_.empty()) return std::nullopt;
  return std::filesystem::path(path_).parent_path() / name;
}

bool SlurmSetup::is_configless() const { return path_.empty() || path_ == kCachedConf; }

std::string SlurmSetup::written(std::string_view key) const {
  return last_value(edited_, key).value_or(path_.empty() ? value(key) : "");
}

Edits SlurmSetup::add_line(std::string_view key, std::string_view value) {
  return {edited_.emplace_back(path_.empty() ? "slurm.conf" : path_).set(key, value)};
}

Edits SlurmSetup::set(std::string_view key, std::string_view value) {
  const std::vector<size_t> found = lines_that_set(edited_, key);
  return found.empty() ? add_line(key, value) : unless_idle(edited_[found.back()].set(key, value));
}

Edits SlurmSetup::repeat(std::string_view key, std::string_view value) {
  for (const size_t at : lines_that_set(edited_, key)) {
    if (edited_[at].value(key) == value) return {};
  }
  return add_line(key, value);
}

Edits SlurmSetup::edit_list(std::string_view key, std::string_view added,
                            std::initializer_list<std::string_view> removed) {
  const std::string list = written(key);
  std::vector<std::string> items;
  bool lacks_added = true;
  for (const std::string_view item : split(list, ',')) {
    const auto is_item = [&](std::string_view word) { return is_same_word(item, word); };
    if (!item.empty() && std::ranges::none_of(removed, is_item)) items.emplace_back(item);
    if (is_item(added)) lacks_added = false;
  }
  if (lacks_added) items.emplace_back(added);
  return set(key, join(items, ","));
}

Edits SlurmSetup::set_on_node(std::string_view key, std::string_view value) {
  return node_line_ ? unless_idle(edited_[*node_line_].set(key, value)) : Edits();
}

}  // namespace bindd::cli
