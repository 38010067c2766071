#include "agent/enforce/descriptor_quota.h"

#include <sys/resource.h>

#include "agent/base/text.h"

namespace bindd {
namespace {

size_t shares_taken = 0;

}  // namespace

QuotaShare QuotaShare::take() {
  QuotaShare share;
  share.taken_.reset(&++shares_taken);
  return share;
}

Result<> check_quota() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (shares_taken < limit.rlim_cur / 2) return Done{};
  return Error{
      ErrorKind::kDenied,
      fmt::format(
          "all users together have reached the limit of {} connections and watched processes",
          limit.rlim_cur / 2)};
}

}  // namespace bindd
