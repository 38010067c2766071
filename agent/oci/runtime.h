// The real runtime, runc or crun, which bindd-oci stands in front of.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "agent/base/result.h"
#include "agent/oci/json_edit.h"
#include "agent/oci/runtime_call.h"

namespace bindd::oci {

class Runtime {
 public:
  // `name` is the site's choice, and may be empty.
  static Result<Runtime> find(const std::string& name, const RuntimeCall& call);

  // Makes the engine's call in place of this process. It returns only if that fails.
  Error become() const;
  // Makes the engine's call in a child, and gives the child's exit code.
  Result<int> run() const;
  // Makes a call of bindd-oci's own about the same container, and gives its output.
  Result<std::string> ask(std::vector<std::string> words) const;
  Result<JsonDocument> state() const;

 private:
  Runtime(std::string program, const RuntimeCall& call)
      : program_(std::move(program)), call_(&call) {}

  Error execute(std::vector<std::string> words) const;
  // With `output`, the child writes its standard output there and has no other streams.
  Result<int> run(const std::vector<std::string>& words, int output) const;

  std::string program_;
  const RuntimeCall* call_;
};

}  // namespace bindd::oci
