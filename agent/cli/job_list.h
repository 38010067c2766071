// A scheduler's list of live jobs, as people and programs write it. A misread list would release
// live jobs, and an id may have any character in it. So the list is read against the ids that the
// agent holds, and refused if that leaves a doubt about one that would be released.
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
  // The operands, and the file if there is one.
  static Result<JobList> read(std::span<const std::string> operands,
                              const std::optional<Path>& path);

  // Lines, or a JSON array. `origin` names the text in errors.
  Result<> add(std::string_view text, std::string_view origin);

  Result<std::vector<std::string>> ids(const HostStatus& host, std::string_view source,
                                       std::span<const std::string> listed_elsewhere = {}) const;

 private:
  struct Entry {
    std::string text;
    std::string where;
    bool is_one_id = false;  // an element of an array, and not a line
  };

  std::vector<Entry> entries_;
};

// An answer whose fields are all lists, as JSON or as lines like "released 43".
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
