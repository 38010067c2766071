// The interface by which the ledger outlives the agent.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/base/result.h"
#include "agent/ledger/ledger.h"

namespace bindd {

struct Stored {
  Ledger bindings;      // only those of this boot
  Ledger reservations;  // from any boot
  bool damaged = false;
  // Damage can leave two records that contradict each other. The later line is then believed.
  std::map<GrantNumber, int> last_lines;
  std::vector<std::string> warnings;
};

// What becomes of a change when the disk is full.
enum class Urgency {
  kClaim,    // a new holding: refused, so that the spare room serves the existing holdings
  kRequest,  // refused only if the spare room is used up too
  kFact,     // something that has happened: never refused, and written when there is room
};

class Store {
 public:
  virtual ~Store() = default;

  // Damaged files are set aside. Call restore() once the ledger is rebuilt.
  virtual Stored load(Moment now) = 0;
  // Records a change that `ledger` already shows. After an error, the caller undoes the change.
  virtual Result<> record(const Ledger& ledger, const Transaction& change, Urgency urgency) = 0;
  // Whether the store lacks part of the ledger, because a write failed or its files were removed.
  virtual bool is_behind() const = 0;
  // Writes the part of the ledger that the store lacks.
  virtual Result<> restore(const Ledger& ledger) = 0;
};

}  // namespace bindd
