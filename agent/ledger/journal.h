// The journal's format. Each line is a CRC-32 in hex, a space and a JSON object. The first line is
// a header, and each later line is a change that counts whole or not at all:
//
//   1c291ca3 {"version":2,"boot":"5f0c...","next_grant":7}
//   9e83486d {"put":[{"version":2,"grant":7,"job":"42","cpus":"0-3",...}]}
//   0b1d47e2 {"drop":[7],"receipts":[[0,8471620935,7]]}
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "agent/ledger/ledger.h"

namespace bindd {

// Bindings and reservations have a file each, in the same format.
enum class JournalKind { kBindings, kReservations };

// The line for the part of `change` that belongs in the file of this kind.
std::string journal_line(JournalKind kind, const Transaction& change);
// The text of a whole file that describes `ledger`.
std::string journal_snapshot(JournalKind kind, const Ledger& ledger, std::string_view boot_id);

struct JournalContents {
  std::string boot_id;  // empty if the header is lost
  Ledger ledger;
  std::string damage;                     // the first fault, if any
  std::map<GrantNumber, int> last_lines;  // the number of the last line that put each binding
};

// Damaged lines are skipped, and the other lines are trusted.
JournalContents read_journal(std::string_view text, Moment now);

}  // namespace bindd
