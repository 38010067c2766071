// A scheduler's list of live jobs, as people and programs write it. An id may contain any
// character, and a misread list would release live jobs. So the list is compared with the ids that
// the agent holds, and is refused if there is doubt about a job that would be released.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/api/answers.h"
#include "agent/base/result.h"
#include "agent/base/text.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"

namespace bindd::cli {

inline constexpr Field kJobsFromField{"jobs_from", "FILE",
                                      "read the live jobs from this file; - is standard input"};

class JobList {
 public:
  // Reads the operands, and the file if a path is given.
  static Result<JobList> read(std::span<const std::string> operands,
                              const std::optional<Path>& path);

  // `text` is lines or a JSON array. `origin` names the text in errors.
  Result<> add(std::string_view text, std::string_view origin);

  Result<std::vector<std::string>> ids(const HostStatus& host, std::string_view source,
                                       std::span<const std::string> listed_elsewhere = {}) const;

 private:
  struct Entry {
    std::string text;
    std::string where;
    bool is_one_id = false;  // true for an element of an array, and false for a line
  };

  std::vector<Entry> entries_;
};

// Prints an answer whose fields are all lists, as JSON or as lines like "released 43".
template <Message Answer>
Result<int> print_lists(const Answer& answer) {
  std::string text;
  Answer::fields(answer, [&](const Field& field, const std::vector<std::string>& list) {
    for (const std::string& item : list)
      text += fmt::format("{} {}\n", field.name, printable(item));
  });
  return print_answer(answer, text);
}

}  // namespace bindd::cli
