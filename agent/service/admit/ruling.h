// What the site's verifier is asked, and what it answers.
#pragma once

#include <string>
#include <vector>

#include "agent/api/answers.h"

namespace bindd {

struct Question : FreeCpus {
  std::string method;
  std::string job;
  std::string source;
  uid_t uid = 0;
  bool implicit = false;
  RequestObject request;

  static void fields(auto& self, auto&& field) {
    FreeCpus::fields(self, field);
    field(always("method"), self.method);
    field(always("job"), self.job);
    field(always("source"), self.source);
    field(always("uid"), self.uid);
    field(always("implicit"), self.implicit);
    field(always("request"), self.request);
  }
};

enum class VerifierAction { kAccept, kChange, kReject, kBusy };
constexpr auto names_of(VerifierAction) {
  return std::to_array<std::string_view>({"accept", "change", "reject", "busy"});
}

struct VerifierAnswer {
  VerifierAction action = VerifierAction::kAccept;
  std::string message;
  PartialRequest imposed;
  std::vector<RequestKey> removed;
};

// The verifier's answer, or the reason why there is no answer.
using Ruling = Result<VerifierAnswer>;

// Empty output accepts the request. Any other output that is not a valid answer is a failure.
Ruling read_ruling(std::string_view output);

}  // namespace bindd
