// Whatever is salvaged from a journal can be written as one that reads back whole.
#include <boost/crc.hpp>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "agent/base/text.h"
#include "agent/ledger/journal.h"

namespace bindd {
namespace {

// Mutation never hits upon a right checksum, so this supplies one for each line.
std::string with_checksums(std::string_view text) {
  std::string journal;
  for (const std::string_view line : split(text, '\n')) {
    boost::crc_32_type crc;
    crc.process_bytes(line.data(), line.size());
    std::string digits(8, '0');
    if (std::snprintf(digits.data(), digits.size() + 1, "%08x", crc.checksum()) != 8) std::abort();
    journal += fmt::format("{} {}\n", digits, line);
  }
  return journal;
}

void check_salvage(std::string_view text) {
  const JournalContents salvaged = read_journal(text, {});
  for (const JournalKind kind : {JournalKind::kBindings, JournalKind::kReservations}) {
    const std::string written = journal_snapshot(kind, salvaged.ledger, "boot");
    const JournalContents again = read_journal(written, {});
    if (!again.damage.empty() || journal_snapshot(kind, again.ledger, "boot") != written)
      std::abort();
  }
}

}  // namespace
}  // namespace bindd

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(data, data + size);
  bindd::check_salvage(text);
  bindd::check_salvage(bindd::with_checksums(text));
  return 0;
}
