// The Grid Engine queues on this host against the adapter, as qconf shows them.
#include <algorithm>
#include <array>

#include "agent/base/environment.h"
#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/tools/doctor/checks.h"
#include "agent/tools/doctor/command.h"
#include "agent/tools/doctor/key_values.h"

namespace bindd::cli {
namespace {

struct Method {
  const char* attribute;
  const char* program;
  bool needs_root;
};

constexpr std::array kMethods = {Method{"prolog", "gridengine-prolog", true},
                                 Method{"epilog", "gridengine-epilog", true},
                                 Method{"starter_method", "/starter", false}};

Result<KeyValues> show(const std::string& qconf, const char* what, const std::string& name) {
  BINDD_ASSIGN(const std::string text, output_of({qconf, what, name}));
  return KeyValues::from_lines(text, ' ');
}

void check_queue(const std::string& name, const KeyValues& queue, Report& report) {
  for (const Method& method : kMethods) {
    const std::string value = queue.text(method.attribute);
    if (!queue.mentions(method.attribute, method.program)) {
      report.fault(fmt::format("the {} of {} is {}, not bindd's", method.attribute, name, value),
                   fmt::format("gridengine-setup {}", name));
    } else if (method.needs_root && !value.starts_with("root@")) {
      report.fault(fmt::format("the {} of {} does not run as root", method.attribute, name),
                   fmt::format("qconf -mattr queue {} root@{} {}", method.attribute, value, name));
    }
  }
}

// Only a host that has the cell's files is one where the prolog runs.
void check_execution_host(Report& report) {
  const std::string path =
      fmt::format("{}/{}/common/bootstrap", environment("SGE_ROOT", "/var/lib/gridengine"),
                  environment("SGE_CELL", "default"));
  const Result<std::string> bootstrap = read_settings_file(path);
  if (!bootstrap) return;
  const std::string admin = to_lower(KeyValues::from_lines(*bootstrap, ' ').text("admin_user"));
  if (admin != "none" && admin != "root") {
    report.fault(
        fmt::format("with the admin user {}, a qrsh job disables its queue", quote(admin)),
        fmt::format("set 'admin_user none' in {}, and restart the execution daemon", path));
  }
  if (access("/usr/bin/python3", X_OK) != 0) {
    report.fault("the prolog needs /usr/bin/python3, and its failure disables a queue",
                 "install Python 3");
  }
  if (access("/run/bindd-gridengine/helper.sock", F_OK) != 0) {
    report.fault("no helper binds the tasks of parallel jobs that began on other hosts",
                 "systemctl enable --now bindd-gridengine.socket");
  }
}

// "a=1,b=2"
KeyValues list_at(const KeyValues& settings, std::string_view key) {
  std::string list = settings.text(key);
  std::replace(list.begin(), list.end(), ',', ' ');
  return KeyValues::from_words(list);
}

// The JSV gives jobs requirements, which only the sensor's values can meet.
void check_steering(const KeyValues& configuration, const std::string& host, Report& report) {
  if (configuration.mentions("load_sensor", "gridengine-sensor")) return;
  report.fault(fmt::format("{} does not run bindd's load sensor, so steered jobs skip it", host),
               fmt::format("add gridengine-sensor to load_sensor, with qconf -mconf {}", host));
}

}  // namespace

void check_gridengine(CheckContext& context, Report& report) {
  const std::string qconf =
      context.options.qconf.empty() ? "qconf" : context.options.qconf.string();
  const Result<std::string> names = output_of({qconf, "-sql"});
  if (!names && context.options.qconf.empty()) return report.skip("no Grid Engine answers");
  if (!names) return report.fault(names.error().message, "name Grid Engine's program with -qconf");

  int queues = 0;
  int64_t slots = 0;
  for (const std::string_view name : words_of(*names)) {
    // A queue instance has this host's own values, and does not exist if the queue is elsewhere.
    const Result<KeyValues> queue =
        show(qconf, "-sq", fmt::format("{}@{}", name, context.options.host));
    if (!queue) continue;
    ++queues;
    slots += queue->number("slots", 0);
    check_queue(std::string(name), *queue, report);
  }
  if (queues == 0)
    return report.skip(fmt::format("Grid Engine has no queue on {}", context.options.host));
  check_execution_host(report);
  if (const Result<KeyValues> host = show(qconf, "-se", context.options.host)) {
    slots = std::min(slots, list_at(*host, "complex_values").number("slots", slots));
  }
  context.counts.push_back(
      {"Grid Engine", slots, slots, fmt::format("the slots of {}", context.options.host)});

  KeyValues configuration;
  for (const std::string& scope : {std::string("global"), context.options.host}) {
    if (const Result<KeyValues> own = show(qconf, "-sconf", scope)) configuration.merge(*own);
  }
  const bool steers = configuration.mentions("jsv_url", "gridengine-jsv");
  if (steers) check_steering(configuration, context.options.host, report);
  if (list_at(configuration, "execd_params").is_on("enable_binding")) {
    report.fault("Grid Engine's own -binding competes with the agent",
                 "take ENABLE_BINDING out of execd_params, with qconf -mconf");
  }
  // From Open Cluster Scheduler 9.1 the scheduler binds, and knows nothing of the agent's grants.
  const KeyValues binding = list_at(configuration, "binding_params");
  if (binding.is_on("enabled") && !binding.is_on("implicit")) {
    std::string params = configuration.text("binding_params");
    params.replace(to_lower(params).find("enabled="), binding.text("enabled").size() + 8,
                   "enabled=false");
    report.fault(
        "the scheduler chooses the CPUs of some jobs, and the agent chooses the CPUs of the other "
        "jobs",
        fmt::format("let the scheduler bind every job, with implicit=true; or with qconf -mconf "
                    "set binding_params {}",
                    params));
  }
  report.ok(fmt::format("every queue on {} calls the agent{}", context.options.host,
                        steers ? ", and the master steers jobs" : ""));
}

}  // namespace bindd::cli
