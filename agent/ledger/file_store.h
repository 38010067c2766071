// The ledger on disk. Bindings end with the boot, so their journal must survive a killed agent but
// is never synced. Reservations must survive a power cut, so their file is synced.
#pragma once

#include <memory>
#include <string>

#include "agent/ledger/journal.h"
#include "agent/ledger/journal_file.h"
#include "agent/ledger/state_lock.h"
#include "agent/ledger/store.h"

namespace bindd {

struct StorePaths {
  std::string state_dir;
  std::string reservations_dir;
};

class FileStore final : public Store {
 public:
  FileStore(StateLock lock, const StorePaths& paths, std::string boot_id);

  Stored load(Moment now) override;
  Result<> record(const Ledger& ledger, const Transaction& change, Urgency urgency) override;
  bool is_behind() const override { return bindings_.is_behind || reservations_.is_behind; }
  Result<> restore(const Ledger& ledger) override;

 private:
  struct Part {
    JournalKind kind;
    JournalFile file;
    bool is_behind = false;
  };

  static JournalContents load(Part& part, Moment now, Stored& stored);
  Result<> record(Part& part, const Ledger& ledger, const Transaction& change, Urgency urgency);
  Result<> rewrite(Part& part, const Ledger& ledger);
  void put_back(Part& part, const Ledger& ledger);

  StateLock lock_;
  std::string reservations_dir_;
  std::string boot_id_;
  Part bindings_;
  Part reservations_;
};

}  // namespace bindd
