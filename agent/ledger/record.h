// A holding as it is stored. Keys at their defaults are left out, and unknown keys are ignored.
// Memory nodes are not stored, as they follow from the CPUs.
#pragma once

#include "agent/api/encode.h"
#include "agent/api/json.h"
#include "agent/ledger/ledger.h"

namespace bindd {

// Each holding names its version, since a file can lose its header and a cgroup's note has none.
inline constexpr int kStoredVersion = 2;

void encode_value(Encoder& out, const Binding& binding);
void encode_value(Encoder& out, const Reservation& reservation);
void encode_value(Encoder& out, const Receipt& receipt);
void encode_value(Encoder& out, const Turnover& turnover);

std::string to_record(const auto& stored) {
  std::string text;
  Encoder(text, Encoder::BrokenText::kKept).write(stored);
  return text;
}

// Each function adds what it reads to `change`. A holding of version 1 is converted as of `now`. A
// binding's stored `parent` may later turn out to be a reservation.
Result<> read_holding(const json::value& record, Moment now, Transaction& change);
Result<> read_receipt(const json::value& record, Transaction& change);
Result<> read_turnover(const json::value& record, Transaction& change);

}  // namespace bindd
