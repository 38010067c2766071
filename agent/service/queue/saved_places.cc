#include "agent/service/queue/saved_places.h"

#include "agent/api/decode.h"
#include "agent/api/encode.h"
#include "agent/base/file.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr size_t kSpareLinesOfPlaces = 256;
constexpr mode_t kModeOfPlaces = 0600;

}  // namespace

void SavedPlaces::load(const std::function<bool(const SavedPlace&)>& is_wanted) {
  const Result<std::string> text = read_file(path_);
  if (!text) return;
  for (const std::string_view line : split(*text, '\n')) {
    const Result<json::object> object = parse_json_object(line);
    Result<SavedPlace> place = object ? decode_answer<SavedPlace>(*object) : object.error();
    if (!place) continue;
    place->job.creator = place->caller;
    const Key key(place->caller, place->call);
    places_[key] = *std::move(place);
  }
  std::erase_if(places_, [&](const auto& entry) {
    return entry.second.has_left || !is_wanted(entry.second);
  });
  rewrite();
}

SavedPlace* SavedPlaces::take_back(const CallContext& context) {
  const auto found = places_.find({context.caller.uid, context.id});
  if (found == places_.end()) return nullptr;
  SavedPlace& place = found->second;
  if (place.process != context.caller.process) return nullptr;
  if (place.ticket != 0 && place.ticket != context.ticket) return nullptr;
  place.ticket = context.ticket;
  by_ticket_[place.ticket] = found->first;
  return &place;
}

SavedPlace* SavedPlaces::find(Ticket ticket) {
  const auto key = by_ticket_.find(ticket);
  return key == by_ticket_.end() ? nullptr : &places_.at(key->second);
}

void SavedPlaces::save(const SavedPlace& place) {
  const auto [entry, is_new] = places_.try_emplace({place.caller, place.call}, place);
  if (entry->second.ticket != place.ticket) return;
  entry->second = place;
  by_ticket_[place.ticket] = entry->first;
  append(place);
}

void SavedPlaces::forget(const SavedPlace& place) {
  const SavedPlace gone{.caller = place.caller, .call = place.call, .has_left = true};
  by_ticket_.erase(place.ticket);
  places_.erase({gone.caller, gone.call});
  append(gone);
}

void SavedPlaces::append(const SavedPlace& place) {
  if (path_.empty()) return;
  if (places_.empty() || ++lines_ > 4 * places_.size() + kSpareLinesOfPlaces) return rewrite();
  const UniqueFd file(
      open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, kModeOfPlaces));
  if (file) write_all(file.get(), encode(place) + '\n');
}

void SavedPlaces::rewrite() {
  lines_ = places_.size();
  std::string text;
  for (const auto& [key, place] : places_) text += encode(place) + '\n';
  // A stale file would make the next agent wait for calls that have been answered.
  if (text.empty() || !replace_file(path_, text, kModeOfPlaces)) unlink(path_.c_str());
}

}  // namespace bindd
