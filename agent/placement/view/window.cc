#include "agent/placement/view/window.h"

#include <algorithm>

namespace bindd {

WindowFinder::WindowFinder(const View& view)
    : view_(view),
      busy_(view.busy()),
      end_(view.everything().end * kLettersPerDomain),
      // The whole host has no letter of its own unless it is one socket, say.
      opening_(view.domains()[0].name().empty() ? kLettersPerDomain : 0) {}

// Where the domain at `index` matches the letter, or -1.
WindowFinder::Mark WindowFinder::match_in(int index, char letter) const {
  const Domain& domain = view_.domains()[index];
  const Level level = level_of(letter);
  if ((domain.levels & bit(level)) == 0) return -1;
  if (busy_.any(domain) != is_lowercase(letter)) return -1;
  const bool lacks_kind =
      !view_.request().either_kind && (domain.kinds & bit(view_.request().unit.kind)) == 0;
  if (level != kCore && !is_lowercase(letter) && lacks_kind) return -1;
  const size_t at = domain.name().find(uppercase(letter));
  return at == std::string_view::npos ? -1 : index * kLettersPerDomain + static_cast<int>(at);
}

WindowFinder::Mark WindowFinder::next_match(Mark from, char letter) const {
  const uint8_t level = bit(level_of(letter));
  for (int index = from / kLettersPerDomain; index < view_.everything().end;) {
    if (const Mark mark = match_in(index, letter); mark >= from) return mark;
    const Domain& domain = view_.domains()[index];
    index += (domain.below & level) != 0 ? 1 : domain.size;
  }
  return end_;
}

Range WindowFinder::find() {
  const Request& request = view_.request();
  if (request.start != 0) opening_ = next_match(opening_, request.start);
  if (opening_ == end_) return {};
  closing_ = request.stop == 0 ? end_ : next_match(std::max(closing_, opening_ + 1), request.stop);
  while (!new_stops_.empty() && new_stops_.top() <= opening_) new_stops_.pop();
  const Mark closing = new_stops_.empty() ? closing_ : std::min(closing_, new_stops_.top());
  return {opening_ / kLettersPerDomain, closing / kLettersPerDomain};
}

void WindowFinder::take(const Offer& offer) {
  for (int position = offer.threads.first; position < offer.threads.end; ++position) {
    if (view_.grantable().test(position)) busy_.set(position);
  }
  const char stop = view_.request().stop;
  if (!is_lowercase(stop)) return;
  const auto note = [&](int index) {
    if (const Mark mark = match_in(index, stop); mark > opening_) new_stops_.push(mark);
  };
  const auto domains = view_.domains();
  for (int inner = 0; inner < domains[offer.domain].size; ++inner) note(offer.domain + inner);
  for (int outer = offer.domain; outer > 0;) note(outer -= domains[outer].up);
}

}  // namespace bindd
