#include "agent/ledger/file_store.h"

#include <unistd.h>

#include <cstdio>

namespace bindd {
namespace {

// Room for every holding to linger and to end, and for the processes that they gain meanwhile.
size_t spare_bytes(JournalKind kind, const Ledger& ledger) {
  if (kind == JournalKind::kReservations) return 64 * (ledger.reservations().size() + 1);
  return 1024 * (ledger.bindings().size() + 128);
}

}  // namespace

FileStore::FileStore(StateLock lock, const StorePaths& paths, std::string boot_id)
    : lock_(std::move(lock)),
      reservations_dir_(paths.reservations_dir),
      boot_id_(std::move(boot_id)),
      bindings_{JournalKind::kBindings,
                {paths.state_dir + "/journal", JournalFile::Outlives::kAgent}},
      reservations_{JournalKind::kReservations,
                    {reservations_dir_ + "/reservations", JournalFile::Outlives::kPowerCut}} {}

JournalContents FileStore::load(Part& part, Moment now, Stored& stored) {
  const std::string& path = part.file.path();
  const Result<std::string> text = read_file(path);
  if (!text && text.error().kind == ErrorKind::kNotFound) return {};
  part.is_behind = true;  // recovery may change what it read
  JournalContents contents =
      text ? read_journal(*text, now) : JournalContents{.damage = text.error().message};
  if (contents.damage.empty()) return contents;

  stored.damaged = true;
  // A link leaves the original in force until its replacement is whole.
  const std::string aside = path + ".damaged";
  (void)remove(aside.c_str());
  const bool kept =
      link(path.c_str(), aside.c_str()) == 0 || rename(path.c_str(), aside.c_str()) == 0;
  stored.warnings.push_back(fmt::format("{} is damaged ({}){}", printable(path), contents.damage,
                                        kept ? "; it is set aside as " + printable(aside) : ""));
  return contents;
}

Stored FileStore::load(Moment now) {
  Stored stored;
  JournalContents reserved = load(reservations_, now, stored);
  if (reserved.damage.empty()) reservations_.file.reopen();
  stored.reservations = std::move(reserved.ledger);

  JournalContents journal = load(bindings_, now, stored);
  bindings_.is_behind = true;
  if (journal.boot_id.empty() || journal.boot_id == boot_id_) {
    if (journal.damage.empty()) bindings_.file.reopen();
    stored.bindings = std::move(journal.ledger);
    stored.last_lines = std::move(journal.last_lines);
  } else {
    stored.bindings.skip_to_grant(journal.ledger.next_grant());
    if (!journal.ledger.bindings().empty()) {
      stored.warnings.emplace_back("the journal is from an earlier boot, so its bindings are gone");
    }
  }
  return stored;
}

Result<> FileStore::rewrite(Part& part, const Ledger& ledger) {
  BINDD_TRY(lock_.renew());
  const bool of_reservations = part.kind == JournalKind::kReservations;
  if (const Result<> made = of_reservations ? make_directories(reservations_dir_) : Done{}; !made) {
    return Error{ErrorKind::kBusy, "the agent cannot record the change in " + made.error().message};
  }
  BINDD_TRY(part.file.replace(journal_snapshot(part.kind, ledger, of_reservations ? "" : boot_id_),
                              spare_bytes(part.kind, ledger)));
  part.is_behind = false;
  return Done{};
}

Result<> FileStore::record(Part& part, const Ledger& ledger, const Transaction& change,
                           Urgency urgency) {
  const bool is_in_place = part.file.is_in_place();
  if (part.is_behind || !is_in_place || part.file.is_worth_compacting()) {
    Result<> rewritten = rewrite(part, ledger);
    if (rewritten) return rewritten;
    part.is_behind |= !is_in_place;
    // A file that lacks an ending may take further endings, but no new owner for those CPUs.
    if (!is_in_place || (part.is_behind && urgency == Urgency::kClaim)) return rewritten;
  }
  Result<> appended =
      part.file.append(journal_line(part.kind, change),
                       urgency == Urgency::kClaim ? spare_bytes(part.kind, ledger) : 0);
  if (appended || rewrite(part, ledger)) return Done{};
  part.is_behind |= urgency == Urgency::kFact;
  return appended;
}

void FileStore::put_back(Part& part, const Ledger& ledger) {
  if (!part.is_behind && !part.file.is_in_place()) part.is_behind = !rewrite(part, ledger);
}

Result<> FileStore::record(const Ledger& ledger, const Transaction& change, Urgency urgency) {
  // A reservation's jobs end first: whatever a crash leaves undone, the caller's repeat will find.
  if (change.touches_bindings()) {
    Result<> recorded = record(bindings_, ledger, change, urgency);
    if (!recorded && urgency != Urgency::kFact) return recorded;
  }
  if (change.touches_reservations()) {
    Result<> recorded = record(reservations_, ledger, change, urgency);
    if (!recorded && urgency != Urgency::kFact) {
      bindings_.is_behind |= change.touches_bindings();
      return recorded;
    }
  }
  // The file that the change leaves alone may have been lost too.
  if (!change.touches_bindings()) put_back(bindings_, ledger);
  if (!change.touches_reservations() && !ledger.reservations().empty())
    put_back(reservations_, ledger);
  return Done{};
}

Result<> FileStore::restore(const Ledger& ledger) {
  Result<> outcome = lock_.renew();
  bindings_.is_behind |= !bindings_.file.is_in_place();
  reservations_.is_behind |= !ledger.reservations().empty() && !reservations_.file.is_in_place();
  for (Part* part : {&bindings_, &reservations_}) {
    if (!part->is_behind) continue;
    if (Result<> rewritten = rewrite(*part, ledger); !rewritten) outcome = std::move(rewritten);
  }
  return outcome;
}

}  // namespace bindd
