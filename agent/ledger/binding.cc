#include "agent/ledger/binding.h"

#include <array>
#include <climits>

namespace bindd {
namespace {

// By UnboundCause.
constexpr auto kSentences = std::to_array<std::string_view>({
    "",
    "disabled",
    "observing",
    "observing; it would be refused: ",
    "it asked for no binding",
    "its parent is unbound",
    "its implicit binding was refused: ",
    "its implicit binding does not fit: ",
});
static_assert(kSentences.size() == names_of(UnboundCause{}).size());

}  // namespace

size_t Binding::variable_bytes() const {
  const size_t of_slots = allocation.slots.size() * sizeof(Resources);
  if (!spec) return of_slots;
  const Request& own = *asked().request;
  size_t of_request = own.filter.size() + own.near.size() * sizeof(std::string);
  if (own.allowed) of_request += own.allowed->last() / CHAR_BIT;
  if (own.prefer) of_request += own.prefer->last() / CHAR_BIT;
  return of_slots + 2 * of_request;  // as it was asked, and as the site left it
}

std::string Unbound::to_string() const {
  return std::string(kSentences.at(static_cast<size_t>(cause))) + refusal;
}

}  // namespace bindd
