#include "agent/ledger/store.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr size_t kLeastWorthCompacting = size_t{1} << 20;
constexpr off_t kSpareBytes = off_t{128} << 10;

// A node with a full disk should send jobs elsewhere, so this is a refusal.
Error cannot_write(const std::string& path) {
  return errno_error(ErrorKind::kBusy, "the agent cannot record it in " + printable(path));
}

UniqueFd create(const std::string& path) {
  return UniqueFd(
      ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0600));
}

// Whoever reads `path` finds all of the old text or all of the new.
Result<UniqueFd> replace_file(const std::string& path, std::string_view text, bool sync) {
  const std::string draft = path + ".new";
  UniqueFd file = create(draft);
  if (file && write_all(file.get(), text) && (!sync || fsync(file.get()) == 0) &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return file;
  }
  Error error = cannot_write(path);
  unlink(draft.c_str());
  return error;
}

std::string snapshot(const Ledger& ledger, std::string_view boot_id, bool of_reservations) {
  std::string text = journal_header(boot_id, ledger.next_grant());
  for (const auto& [grant, binding] : ledger.bindings()) {
    const Binding* const one = &binding;
    if (binding.reservation.has_value() == of_reservations) text += journal_put({&one, 1});
  }
  return text;
}

}  // namespace

Store::Store(StorePaths paths, std::string boot_id, UniqueFd lock)
    : paths_(std::move(paths)), boot_id_(std::move(boot_id)), lock_(std::move(lock)) {}

Result<std::unique_ptr<Store>> Store::open(StorePaths paths, std::string boot_id) {
  BINDD_TRY(make_directories(paths.state_dir).context("-state_dir"));
  // Not the directory itself: anyone who can read that could lock the agent out.
  const std::string path = paths.state_dir + "/lock";
  UniqueFd lock(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock) return errno_error(ErrorKind::kDenied, "-state_dir: " + printable(path));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return Error{ErrorKind::kBusy, fmt::format("another agent already runs on the state in {}",
                                               printable(paths.state_dir))};
  }
  return std::unique_ptr<Store>(new Store(std::move(paths), std::move(boot_id), std::move(lock)));
}

JournalContents Store::load_file(const std::string& path, Stored& stored) {
  const Result<std::string> text = read_file(path);
  if (!text && text.error().kind == ErrorKind::kNotFound) return {};
  JournalContents contents =
      text ? read_journal(*text) : JournalContents{.damage = text.error().message};
  if (!contents.damage.empty()) {
    stored.damaged = true;
    // A link leaves the original in force until its replacement is whole.
    const std::string aside = path + ".damaged";
    (void)remove(aside.c_str());
    const bool kept =
        link(path.c_str(), aside.c_str()) == 0 || rename(path.c_str(), aside.c_str()) == 0;
    stored.warnings.push_back(fmt::format("{} is damaged ({}){}", printable(path), contents.damage,
                                          kept ? "; it is set aside as " + printable(aside) : ""));
  }
  stored.next_grant = std::max(stored.next_grant, contents.next_grant);
  return contents;
}

Stored Store::load() {
  Stored stored;
  JournalContents reserved = load_file(paths_.reservations_dir + "/reservations", stored);
  reservations_are_stale_ = !reserved.damage.empty();
  stored.bindings = std::move(reserved.bindings);

  JournalContents journal = load_file(paths_.state_dir + "/journal", stored);
  if (journal.boot_id.empty() || journal.boot_id == boot_id_) {
    stored.bindings.merge(journal.bindings);
  } else if (!journal.bindings.empty()) {
    stored.warnings.emplace_back("the journal is from an earlier boot, so its bindings are gone");
  }
  return stored;
}

Result<> Store::rewrite(const Ledger& ledger) {
  if (reservations_are_stale_) (void)rewrite_reservations(ledger);
  const std::string text = snapshot(ledger, boot_id_, false);
  compact_at_ = size_ + kLeastWorthCompacting;  // if this fails, try again later
  BINDD_ASSIGN(journal_, replace_file(paths_.state_dir + "/journal", text, false));
  size_ = text.size();
  compact_at_ = std::max(kLeastWorthCompacting, 4 * size_);
  journal_is_stale_ = false;
  return Done{};
}

Result<> Store::rewrite_reservations(const Ledger& ledger) {
  const std::string& directory = paths_.reservations_dir;
  reservations_are_stale_ = true;
  if (!make_directories(directory)) return cannot_write(directory);
  BINDD_TRY(replace_file(directory + "/reservations", snapshot(ledger, "", true), true));
  const UniqueFd folder(::open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder || fsync(folder.get()) != 0) return cannot_write(directory);
  reservations_are_stale_ = false;
  return Done{};
}

Result<> Store::append(const Ledger& ledger, std::string_view line) {
  if (journal_is_stale_) return rewrite(ledger);
  if (!write_all(journal_.get(), line)) {
    Error error = cannot_write(paths_.state_dir + "/journal");
    journal_is_stale_ = ftruncate(journal_.get(), static_cast<off_t>(size_)) != 0;
    if (rewrite(ledger)) return Done{};
    return error;
  }
  size_ += line.size();
  if (size_ >= compact_at_ || reservations_are_stale_) (void)rewrite(ledger);
  return Done{};
}

Result<> Store::keep_spare_space() {
  if (has_spare_space_) return Done{};
  const std::string path = paths_.state_dir + "/spare";
  const UniqueFd spare = create(path);
  if (!spare) return cannot_write(path);
  // Other failures say that space cannot be set aside here, not that there is none.
  errno = posix_fallocate(spare.get(), 0, kSpareBytes);
  if (errno == ENOSPC || errno == EDQUOT) {
    Error error = cannot_write(paths_.state_dir + "/journal");
    unlink(path.c_str());
    return error;
  }
  has_spare_space_ = true;
  return Done{};
}

Result<> Store::put(const Ledger& ledger, std::span<const Binding* const> bindings) {
  BINDD_TRY(keep_spare_space());
  return append(ledger, journal_put(bindings));
}

void Store::append_regardless(const Ledger& ledger, std::string_view line) {
  if (append(ledger, line)) return;
  unlink((paths_.state_dir + "/spare").c_str());
  has_spare_space_ = false;
  if (!append(ledger, line)) journal_is_stale_ = true;
}

void Store::put_regardless(const Ledger& ledger, std::span<const Binding* const> bindings) {
  append_regardless(ledger, journal_put(bindings));
}

void Store::drop(const Ledger& ledger, GrantNumber grant) {
  append_regardless(ledger, journal_drop(grant));
}

}  // namespace bindd
