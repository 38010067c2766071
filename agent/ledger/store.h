// The ledger on disk. Bindings end with the boot, so their journal must survive a killed agent but
// is never synced. Reservations must survive a power cut, so their file is rewritten and synced.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "agent/base/file.h"
#include "agent/ledger/journal.h"
#include "agent/ledger/ledger.h"

namespace bindd {

struct StorePaths {
  std::string state_dir;
  std::string reservations_dir;
};

struct Stored {
  Ledger::Bindings bindings;
  GrantNumber next_grant = 1;
  bool damaged = false;
  std::vector<std::string> warnings;
};

class Store {
 public:
  // Fails if another agent uses the same state.
  static Result<std::unique_ptr<Store>> open(StorePaths paths, std::string boot_id);

  // What was stored during this boot, and the reservations. Damaged files are set aside. Call
  // rewrite() once the ledger is rebuilt.
  Stored load();

  // Each call records a change that `ledger` already shows. After a failure, the next call that
  // finds room stores the whole ledger, so memory and disk never stay apart.
  Result<> put(const Ledger& ledger, std::span<const Binding* const> bindings);
  // What has already happened cannot be refused, so on a full disk these two use the spare space.
  void put_regardless(const Ledger& ledger, std::span<const Binding* const> bindings);
  void drop(const Ledger& ledger, GrantNumber grant);

  Result<> rewrite(const Ledger& ledger);
  Result<> rewrite_reservations(const Ledger& ledger);

 private:
  Store(StorePaths paths, std::string boot_id, UniqueFd lock);

  JournalContents load_file(const std::string& path, Stored& stored);
  Result<> append(const Ledger& ledger, std::string_view line);
  void append_regardless(const Ledger& ledger, std::string_view line);
  Result<> keep_spare_space();

  StorePaths paths_;
  std::string boot_id_;
  UniqueFd lock_;
  UniqueFd journal_;
  size_t size_ = 0;
  size_t compact_at_ = 0;
  bool journal_is_stale_ = true;
  bool reservations_are_stale_ = false;
  bool has_spare_space_ = false;
};

}  // namespace bindd
