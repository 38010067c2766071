#include <cstdio>

#include "agent/base/text.h"
#include "agent/daemon/daemon.h"
#include "build_config.h"

namespace bindd {
namespace {

Result<> run(int argc, char** argv) {
  BINDD_ASSIGN(const Options options, parse_options(argc, argv));
  switch (options.action) {
    case Options::Action::kServe:
      return serve(options);
    case Options::Action::kCheckConfig: {
      BINDD_ASSIGN(const auto warnings, check_configuration(options));
      for (const std::string& warning : warnings) {
        std::fprintf(stderr, "bindd: warning: %s\n", printable(warning).c_str());
      }
      std::puts("The configuration is valid for this host.");
      break;
    }
    case Options::Action::kHelp:
      std::fputs(usage().c_str(), stdout);
      break;
    case Options::Action::kVersion:
      std::puts("bindd " BINDD_VERSION);
      break;
  }
  return Done{};
}

}  // namespace
}  // namespace bindd

int main(int argc, char** argv) {
  const bindd::Result<> done = bindd::run(argc, argv);
  if (done) return 0;
  std::fprintf(stderr, "bindd: %s\n", bindd::printable(done.error().message).c_str());
  return done.error().exit_code();
}
