// The journal's format. Each line is a CRC-32 in hex, a space and a JSON object. The first line is
// a header, and each later one is a change that counts whole or not at all:
//
//   1c291ca3 {"version":1,"boot":"5f0c...","next_grant":7}
//   9e83486d {"put":[{"grant":7,"job":"42","cpus":"0-3",...}]}
//   0b1d47e2 {"drop":[7]}
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "agent/ledger/ledger.h"

namespace bindd {

inline constexpr int kJournalVersion = 1;

std::string journal_header(std::string_view boot_id, GrantNumber next_grant);
std::string journal_put(std::span<const Binding* const> bindings);
std::string journal_drop(GrantNumber grant);

struct JournalContents {
  std::string boot_id;  // empty if the header is lost
  GrantNumber next_grant = 1;
  Ledger::Bindings bindings;
  std::string damage;  // the first fault, if any
};

// All that can be trusted of `text`: bad lines are skipped.
JournalContents read_journal(std::string_view text);

}  // namespace bindd
