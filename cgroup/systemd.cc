#include "cgroup/systemd.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/enforce/hierarchy.h"

namespace bindd {
namespace {

constexpr const char* kService = "org.freedesktop.systemd1";
constexpr const char* kObject = "/org/freedesktop/systemd1";
constexpr const char* kManager = "org.freedesktop.systemd1.Manager";
constexpr uint64_t kTimeoutMicroseconds = 60'000'000;

using Bus = std::unique_ptr<sd_bus, decltype(&sd_bus_flush_close_unref)>;
using BusMessage = std::unique_ptr<sd_bus_message, decltype(&sd_bus_message_unref)>;

Error bus_failure(std::string_view what, int status) {
  return {ErrorKind::kEnforcement, fmt::format("{}: {}", what, std::strerror(-status))};
}

Result<Bus> connect() {
  sd_bus* bus = nullptr;
  if (const int status = sd_bus_open_system(&bus); status < 0) {
    return bus_failure("cannot reach systemd over the system bus (is dbus installed?)", status);
  }
  return Bus(bus, &sd_bus_flush_close_unref);
}

// `fill` appends the arguments, and returns what sd-bus does.
template <typename Fill>
Result<> call_manager(const Bus& bus, const char* method, const Fill& fill) {
  sd_bus_message* call = nullptr;
  sd_bus_error error{};
  int status =
      sd_bus_message_new_method_call(bus.get(), &call, kService, kObject, kManager, method);
  if (status >= 0) status = fill(call);
  if (status >= 0) status = sd_bus_call(bus.get(), call, kTimeoutMicroseconds, &error, nullptr);
  sd_bus_message_unref(call);
  if (status >= 0) return Done{};
  const bool exists = sd_bus_error_has_name(&error, "org.freedesktop.systemd1.UnitExists") != 0;
  Error failure{exists ? ErrorKind::kBusy : ErrorKind::kEnforcement,
                fmt::format("systemd: {}: {}", method,
                            error.message != nullptr ? error.message : std::strerror(-status))};
  sd_bus_error_free(&error);
  return failure;
}

// The properties [("AllowedCPUs", <bytes>)], with CPU 0 as the lowest bit of the first byte.
int append_allowed_cpus(sd_bus_message* call, const CpuSet& cpus) {
  std::vector<uint8_t> mask(cpus.empty() ? 0 : cpus.last() / 8 + 1);
  for (const int cpu : cpus) mask[cpu / 8] |= 1U << (cpu % 8);
  int status = sd_bus_message_open_container(call, 'a', "(sv)");
  if (status >= 0) status = sd_bus_message_open_container(call, 'r', "sv");
  if (status >= 0) status = sd_bus_message_append(call, "s", "AllowedCPUs");
  if (status >= 0) status = sd_bus_message_open_container(call, 'v', "ay");
  if (status >= 0) status = sd_bus_message_append_array(call, 'y', mask.data(), mask.size());
  for (int open = 3; open > 0 && status >= 0; --open) status = sd_bus_message_close_container(call);
  return status;
}

struct AwaitedJob {
  std::string unit;
  std::string result;
};

int on_job_removed(sd_bus_message* signal, void* awaited, sd_bus_error*) {
  auto& job = *static_cast<AwaitedJob*>(awaited);
  const char* unit = nullptr;
  const char* result = nullptr;
  if (sd_bus_message_read(signal, "uoss", nullptr, nullptr, &unit, &result) > 0 &&
      job.unit == unit) {
    job.result = result;
  }
  return 0;
}

Result<> await(const Bus& bus, const AwaitedJob& job) {
  while (job.result.empty()) {
    int status = sd_bus_process(bus.get(), nullptr);
    if (status == 0) status = sd_bus_wait(bus.get(), kTimeoutMicroseconds);
    if (status == 0) status = -ETIMEDOUT;
    if (status < 0 && status != -EINTR)
      return bus_failure(fmt::format("starting {}", job.unit), status);
  }
  if (job.result == "done") return Done{};
  return Error{ErrorKind::kEnforcement,
               fmt::format("systemd did not start {}: {}; see journalctl -u {}", job.unit,
                           job.result, job.unit)};
}

Result<std::vector<std::string>> running_services(const Bus& bus) {
  sd_bus_message* reply = nullptr;
  int status = sd_bus_call_method(bus.get(), kService, kObject, kManager, "ListUnitsByPatterns",
                                  nullptr, &reply, "asas", 1, "running", 4, "*.service",
                                  "docker-*.scope", "libpod-*.scope", "machine-*.scope");
  const BusMessage owner(reply, &sd_bus_message_unref);
  if (status >= 0) status = sd_bus_message_enter_container(reply, 'a', "(ssssssouso)");
  std::vector<std::string> names;
  while (status > 0) {
    const char* name = nullptr;
    status = sd_bus_message_read(reply, "(ssssssouso)", &name, nullptr, nullptr, nullptr, nullptr,
                                 nullptr, nullptr, nullptr, nullptr, nullptr);
    if (status > 0) names.emplace_back(name);
  }
  if (status < 0) return bus_failure("cannot list systemd's services", status);
  return names;
}

// After a reload, systemd 257 leaves a running unit's cgroup as it was, until the unit or one
// beside it changes. Adding no markers is a change that alters nothing and writes no drop-in. It
// fails only for a unit that has gone, or on a systemd too old to need it.
void apply_cgroup_settings(const Bus& bus, const std::string& unit) {
  sd_bus_call_method(bus.get(), kService, kObject, kManager, "SetUnitProperties", nullptr, nullptr,
                     "sba(sv)", unit.c_str(), /*runtime=*/1, 1, "Markers", "as", 0);
}

Error cannot_ask_about(const std::string& unit, int status) {
  return bus_failure("cannot ask systemd about " + printable(unit), status);
}

Result<BusMessage> property_of(const std::string& unit, const char* property, const char* type) {
  BINDD_ASSIGN(const Bus bus, connect());
  char* path = nullptr;
  sd_bus_message* reply = nullptr;
  int status = sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit.c_str(), &path);
  if (status >= 0) {
    const std::string interface = fmt::format("{}.{}", kService, section_of(unit));
    status = sd_bus_get_property(bus.get(), kService, path, interface.c_str(), property, nullptr,
                                 &reply, type);
  }
  std::free(path);
  if (status < 0) return cannot_ask_about(unit, status);
  return BusMessage(reply, &sd_bus_message_unref);
}

}  // namespace

bool booted_with_systemd() { return sd_booted() > 0; }

bool is_own_unit_restarting() {
  const Result<Bus> bus = connect();
  sd_bus_message* answer = nullptr;
  if (!bus ||
      sd_bus_get_property(bus->get(), kService, "/org/freedesktop/systemd1/unit/self",
                          "org.freedesktop.systemd1.Unit", "Job", nullptr, &answer, "(uo)") < 0) {
    return false;
  }
  const BusMessage owner(answer, &sd_bus_message_unref);
  const char* job = nullptr;
  char* type = nullptr;
  if (sd_bus_message_read(answer, "(uo)", nullptr, &job) < 0 ||
      sd_bus_get_property_string(bus->get(), kService, job, "org.freedesktop.systemd1.Job",
                                 "JobType", nullptr, &type) < 0) {
    return false;
  }
  const std::unique_ptr<char, decltype(&free)> text(type, &free);
  return std::string_view(type) == "restart";
}

Result<> start_delegated_scope(const std::string& name, const std::string& slice, pid_t pid) {
  AwaitedJob job{name};
  BINDD_ASSIGN(const Bus bus, connect());
  const int status = sd_bus_match_signal(bus.get(), nullptr, kService, kObject, kManager,
                                         "JobRemoved", on_job_removed, &job);
  if (status < 0) return bus_failure("cannot listen to systemd", status);
  const auto describe = [&](sd_bus_message* call) {
    // clang-format off
    return sd_bus_message_append(call, "ssa(sv)a(sa(sv))", name.c_str(), "fail", 7,
                                 "Description", "s", "Jobs bound by bindd",
                                 "Slice", "s", slice.c_str(),
                                 "PIDs", "au", 1, static_cast<uint32_t>(pid),
                                 "DelegateControllers", "as", 3, "cpuset", "memory", "pids",
                                 "TasksMax", "t", UINT64_MAX,
                                 "RefuseManualStop", "b", 1,  // stopping it would kill the jobs
                                 "CollectMode", "s", "inactive-or-failed",
                                 0);
    // clang-format on
  };
  BINDD_TRY(call_manager(bus, "StartTransientUnit", describe));
  return await(bus, job);
}

// systemd puts an underscore before a name that could be taken for a controller's file.
std::string unit_of(const std::string& cgroup) {
  const std::string_view name = name_of(cgroup);
  return std::string(name.substr(name.starts_with('_') ? 1 : 0));
}

Result<CpuSet> allowed_cpus_of(const std::string& unit) {
  BINDD_ASSIGN(const BusMessage reply, property_of(unit, "AllowedCPUs", "ay"));
  const void* mask = nullptr;
  size_t bytes = 0;
  if (const int status = sd_bus_message_read_array(reply.get(), 'y', &mask, &bytes); status < 0)
    return cannot_ask_about(unit, status);
  CpuSet cpus;
  for (int cpu = 0; cpu < static_cast<int>(8 * bytes); ++cpu) {
    if ((static_cast<const uint8_t*>(mask)[cpu / 8] & (1U << (cpu % 8))) != 0) cpus.insert(cpu);
  }
  return cpus;
}

Result<> set_allowed_cpus(const std::string& unit, const CpuSet& cpus) {
  BINDD_ASSIGN(const Bus bus, connect());
  return call_manager(bus, "SetUnitProperties", [&](sd_bus_message* call) {
    const int status = sd_bus_message_append(call, "sb", unit.c_str(), /*runtime=*/1);
    return status < 0 ? status : append_allowed_cpus(call, cpus);
  });
}

Result<uint64_t> limit_of_unit(const std::string& unit, const char* property) {
  BINDD_ASSIGN(const BusMessage reply, property_of(unit, property, "t"));
  uint64_t limit = 0;
  if (const int status = sd_bus_message_read(reply.get(), "t", &limit); status < 0)
    return cannot_ask_about(unit, status);
  return limit;
}

Result<> set_limit_of_unit(const std::string& unit, const char* property, uint64_t limit) {
  BINDD_ASSIGN(const Bus bus, connect());
  return call_manager(bus, "SetUnitProperties", [&](sd_bus_message* call) {
    return sd_bus_message_append(call, "sba(sv)", unit.c_str(), /*runtime=*/1, 1, property, "t",
                                 limit);
  });
}

// If the file went or looked newer, systemctl would ask for a daemon-reload at every command.
void blank_runtime_drop_in(const std::string& unit, const char* property) {
  const std::string path = runtime_drop_in_of(unit, property);
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return;
  replace_file(path, fmt::format("# bindd sets {}= here while the unit is bound.\n", property),
               0644);
  const std::array times = {file.st_atim, file.st_mtim};
  utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
}

Result<> reload_systemd() {
  BINDD_ASSIGN(const Bus bus, connect());
  BINDD_TRY(call_manager(bus, "Reload", [](sd_bus_message*) { return 0; }));
  BINDD_ASSIGN(const std::vector<std::string> services, running_services(bus));
  for (const std::string& service : services) apply_cgroup_settings(bus, service);
  return Done{};
}

}  // namespace bindd
