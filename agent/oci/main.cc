// bindd-oci, an OCI runtime that binds containers and leaves all else to runc or crun.
#include "agent/base/environment.h"
#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/oci/lifecycle.h"
#include "build_config.h"

namespace bindd::oci {
namespace {

constexpr std::string_view kUsage = R"(Usage: bindd-oci [OPTION]... VERB [OPTION]... ID

An OCI runtime for Docker and Podman, which takes the command line of runc or
crun and passes it on. These annotations bind a container:

  io.bindd.request=cores=8   CPUs of its own; see bindd-request(7)
  io.bindd.job=ID            the CPUs of a binding that exists

Example:
  docker run --runtime bindd --annotation io.bindd.request=cores=8 IMAGE

See bindd-oci(1).
)";

// A mistake in a key that bindd-oci does not read must not stop any container.
Result<Config> load_own_keys() {
  const std::string_view chosen = environment("BINDD_CONFIG");
  const std::string path(chosen.empty() ? kSystemConfig : chosen);
  const Result<std::string> text = read_settings_file(path);
  if (!text && text.error().kind == ErrorKind::kNotFound) return Config();
  const Result<json::object> all =
      text ? parse_json_object(*text, JsonDialect::kHandWritten).context(printable(path))
           : text.error();
  if (!all) return Error{ErrorKind::kConfig, all.error().message};
  json::object own;
  for (const char* key : {"containers", "adapters", "fence", "reserved_cpus"}) {
    if (const json::value* value = all->if_contains(key)) own[key] = *value;
  }
  return parse_config(json::serialize(own)).context(printable(path));
}

Result<int> print(std::string_view text) {
  if (write_all(STDOUT_FILENO, text)) return 0;
  return errno_error(ErrorKind::kInvalid, "cannot write to standard output");
}

Result<int> dispatch(const RuntimeCall& call) {
  const std::string only = call.words.size() == 1 ? call.words.front() : "";
  if (call.words.empty() || only == "-h" || only == "--help") return print(kUsage);

  // The file may name a runtime with a stronger sandbox, so no container is made without it. The
  // containers that run can still be stopped, if they use the default runtime.
  const Result<Config> loaded = load_own_keys();
  const bool makes_container =
      call.verb == "create" || call.verb == "run" || call.verb == "restore";
  if (!loaded && makes_container) return loaded.error();
  const Config site = loaded ? *loaded : Config();

  const Result<Runtime> runtime = Runtime::find(site.containers.runtime, call);
  if (!runtime && only == "--version") return print("bindd-oci " BINDD_VERSION "\n");
  if (!runtime) return runtime.error();
  if (call.verb == "create") return create(call, *runtime, site);
  if (call.verb == "exec") return exec(call, *runtime, site);
  return runtime->become();
}

}  // namespace
}  // namespace bindd::oci

int main(int argc, char** argv) {
  const bindd::oci::RuntimeCall call({argv + 1, argv + argc});
  const bindd::Result<int> code = bindd::oci::dispatch(call);
  if (code) return *code;
  call.report_error(bindd::Failure::of(code.error()).text());
  return code.error().exit_code();
}
