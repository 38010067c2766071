// Where the ledger outlives the agent.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/base/result.h"
#include "agent/ledger/ledger.h"

namespace bindd {

struct Stored {
  Ledger bindings;      // of this boot
  Ledger reservations;  // of any
  bool damaged = false;
  // Where damage leaves two records that contradict each other, the later one is true.
  std::map<GrantNumber, int> last_lines;
  std::vector<std::string> warnings;
};

// What becomes of a change when the disk is full.
enum class Urgency {
  kClaim,    // a new holding: refused, so that the room which is left serves those that exist
  kRequest,  // refused only if even that room is used up
  kFact,     // it has happened, and cannot be refused; the store catches up when it can
};

class Store {
 public:
  virtual ~Store() = default;

  // Damaged files are set aside. Call restore() once the ledger is rebuilt.
  virtual Stored load(Moment now) = 0;
  // Records a change that `ledger` already shows. After an error the caller undoes it there.
  virtual Result<> record(const Ledger& ledger, const Transaction& change, Urgency urgency) = 0;
  // Whether it lacks something that the ledger has: a write failed, or its files were removed.
  virtual bool is_behind() const = 0;
  // Writes what it lacks.
  virtual Result<> restore(const Ledger& ledger) = 0;
};

}  // namespace bindd
