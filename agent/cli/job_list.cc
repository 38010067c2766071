#include "agent/cli/job_list.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "agent/api/json.h"
#include "agent/base/file.h"
#include "agent/base/line_reader.h"
#include "agent/base/text.h"

namespace bindd::cli {
namespace {

using Ids = std::vector<std::string>;
using IdSet = std::set<std::string, std::less<>>;

constexpr size_t kMostBytes = 4 << 20;

bool is_one_of(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

bool has_only(std::string_view text, std::string_view letters) {
  return text.find_first_not_of(letters) == std::string_view::npos;
}

bool is_alphanumeric(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

std::string without(std::string text, std::string_view letters) {
  std::erase_if(text, [&](char letter) { return is_one_of(letter, letters); });
  return text;
}

// "JOBID", "Job id", "job-ID" and the like, or the rule below one.
bool is_heading(std::string_view line) {
  const std::string letters = without(to_lower(line), " \t,;|\"'_-=#`");
  return letters.empty() || letters == "jobid" || letters == "jobidraw";
}

// What a scheduler would call a job: 101, 10[2].node1 or 7_3, but no word and no time.
bool looks_like_an_id(std::string_view word) {
  return is_one_of(word.front(), "0123456789") && std::ranges::all_of(word, [](char letter) {
           return is_alphanumeric(letter) || is_one_of(letter, "._-[]@");
         });
}

// Splits at blanks, commas, semicolons and bars, but not inside quotes. Nothing if it is no list of
// ids: a row of a table, say, or a message.
std::optional<Ids> split_ids(std::string_view line, const IdSet& held) {
  if (held.contains(line)) return Ids{std::string(line)};
  Ids words(1);
  char open_quote = 0;
  for (const char letter : line) {
    if (letter == open_quote) {
      open_quote = 0;
    } else if (open_quote == 0 && is_one_of(letter, "\"'")) {
      open_quote = letter;
    } else if (open_quote == 0 && is_one_of(letter, " \t,;|")) {
      words.emplace_back();
    } else {
      words.back() += letter;
    }
  }
  std::erase(words, "");
  const bool are_ids = words.size() == 1 || std::ranges::all_of(words, [&](const auto& word) {
                         return held.contains(word) || looks_like_an_id(word);
                       });
  return open_quote == 0 && are_ids ? std::optional(words) : std::nullopt;
}

// Whether `part` is in `text`, and not in the middle of a word or number there.
bool mentions(std::string_view text, std::string_view part) {
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) {
    const size_t end = at + part.size();
    if ((at == 0 || !is_alphanumeric(text[at - 1])) &&
        (end == text.size() || !is_alphanumeric(text[end]))) {
      return true;
    }
  }
  return false;
}

constexpr std::string_view kDigits = "0123456789";

// Whether the text has an array that `id` is a task of: 7[] or 7[1-3] for 7[2], or 7_[1,2%4] for
// 7_2.
bool has_array_of(std::string_view text, std::string_view id) {
  const size_t mark = id.find_first_not_of(kDigits);
  if (mark == 0 || mark == std::string_view::npos || !is_one_of(id[mark], "[_")) return false;
  const std::string opening = fmt::format("{}{}", id.substr(0, mark), id[mark] == '_' ? "_[" : "[");
  const size_t at = text.find(opening);
  if (at == std::string_view::npos || (at > 0 && is_alphanumeric(text[at - 1]))) return false;
  const auto list_from = [](std::string_view rest) {
    return CpuSet::parse(rest.substr(0, rest.find_first_of("%].")));
  };
  const Result<CpuSet> tasks = list_from(text.substr(at + opening.size()));
  const Result<CpuSet> task = list_from(id.substr(mark + 1));
  return !tasks || !task || tasks->empty() || tasks->intersects(*task);
}

// Whether `whole` is a scheduler's id, and `start` the same with its server's name cut short or
// off.
bool is_cut_from(std::string_view whole, std::string_view start) {
  if (start.size() >= whole.size() || !whole.starts_with(start) || !looks_like_an_id(whole))
    return false;
  const size_t dot = whole.find('.');
  return dot <= start.size() && dot + 1 < whole.size() && !is_one_of(whole[dot + 1], kDigits);
}

// Whether a listed id that names no job may be another way to write `id`.
bool may_stand_for(std::string_view listed, std::string_view id) {
  return is_cut_from(id, listed) || is_cut_from(listed, id) || has_array_of(listed, id);
}

// Whether a word that names no job may be a range of numbers, such as 101-103 or 10[1-3], or
// several ids with an unexpanded \n between them.
bool may_hide(std::string_view word, std::string_view id) {
  if (word.find('\\') != std::string_view::npos) return word.find(id) != std::string_view::npos;
  return word.find('-') != std::string_view::npos && has_only(word, "0123456789-[],") &&
         has_only(id, kDigits);
}

// Whether a line that does not list `id` may be meant to: 101 for 101.server or the reverse, 1,001
// for 1001, an id with a blank among others, or one that qstat or sacct shortened.
bool may_mean(const std::string& line, const Ids& listed, const std::string& id,
              const IdSet& held) {
  if (held.contains(line) && without(line, " \t,;|") == line) return false;
  if (mentions(line, id) || has_array_of(line, id) || without(line, " ,'\"") == id) return true;
  return std::ranges::any_of(listed, [&](std::string_view word) {
    const bool is_shortened = is_one_of(word.back(), "*+");
    if (is_shortened) word.remove_suffix(1);
    if (held.contains(word)) return false;
    return may_stand_for(word, id) || may_hide(word, id) ||
           (id.starts_with(word) && (is_shortened || mentions(id, word)));
  });
}

Result<std::string> read_lines(const Path& path) {
  BINDD_ASSIGN(const UniqueFd file,
               path == "-" ? Result<UniqueFd>(UniqueFd(dup(STDIN_FILENO))) : open_to_read(path));
  std::string text;
  for (LineReader lines(file.get()); !lines.at_end();) {
    BINDD_ASSIGN(const std::string line, lines.next().context(printable(path.native())));
    text += line + '\n';
    if (text.size() > kMostBytes) return invalid("a list of jobs may have at most 4 MiB");
  }
  return text;
}

}  // namespace

Result<JobList> JobList::read(std::span<const std::string> operands,
                              const std::optional<Path>& path) {
  if (operands.empty() && !path) {
    return invalid("reconcile needs the live jobs; if there are none, give -jobs_from /dev/null");
  }
  JobList list;
  for (const std::string& operand : operands) BINDD_TRY(list.add(operand, "an operand"));
  if (path) {
    BINDD_ASSIGN(const std::string text, read_lines(*path).context("-jobs_from"));
    BINDD_TRY(list.add(text, "-jobs_from: " + printable(path->native())));
  }
  return list;
}

Result<> JobList::add(std::string_view text, std::string_view origin) {
  const Result<json::object> wrapped =
      parse_json_object(fmt::format("{{\"\":{}\n}}", trim(text)), JsonDialect::kHandWritten);
  if (wrapped && wrapped->size() == 1 && wrapped->at("").is_array()) {
    for (const json::value& element : wrapped->at("").get_array()) {
      // 10.10 is the same number as 10.1, but another id.
      if (!element.is_string() && !element.is_int64()) {
        return invalid(fmt::format("{}: an array's ids are strings or whole numbers", origin));
      }
      Entry& id = entries_.emplace_back(Entry{.where = std::string(origin), .is_one_id = true});
      BINDD_TRY(decode_value(element, {.form = Field::Form::kId}, id.text).context(origin));
    }
    return Done{};
  }
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    std::string where = fmt::format("{}: line {}", origin, ++number);
    if (!trim(line).empty()) entries_.push_back({std::string(trim(line)), std::move(where)});
  }
  return Done{};
}

Result<Ids> JobList::ids(const HostStatus& host, std::string_view source,
                         std::span<const std::string> listed_elsewhere) const {
  IdSet held;
  IdSet unlisted;  // those that would be released: a job's steps end only with it
  for (const Grant& grant : host.jobs) {
    if (grant.source != source || grant.creator != geteuid()) continue;
    if (grant.state == GrantState::kLingering) continue;
    held.insert(grant.job);
    const bool is_step = grant.parent_grant != 0 &&
                         std::ranges::count(host.jobs, grant.parent_grant, &Grant::grant) > 0;
    if (!is_step) unlisted.insert(grant.job);
  }

  Ids ids;
  std::vector<std::pair<const Entry*, std::optional<Ids>>> readings;
  for (const Entry& entry : entries_) {
    if (!entry.is_one_id && is_heading(entry.text) && !held.contains(entry.text)) continue;
    const std::optional<Ids> listed =
        entry.is_one_id ? Ids{entry.text} : split_ids(entry.text, held);
    readings.emplace_back(&entry, listed);
    for (const std::string& id : listed.value_or(Ids{entry.text})) {
      BINDD_TRY(check_job_id(id).context(entry.where));
      ids.push_back(id);
    }
  }
  for (const std::string& id : ids) unlisted.erase(id);
  for (const std::string& id : listed_elsewhere) unlisted.erase(id);

  // A command that failed may print "null" or "error" in place of a list of numbers.
  const bool is_only_words = std::ranges::none_of(ids, [&](const std::string& id) {
    return held.contains(id) || id.find_first_of(kDigits) != std::string::npos;
  });
  for (const auto& [entry, listed] : readings) {
    const auto& [text, where, is_one_id] = *entry;
    for (const std::string& id : unlisted) {
      const bool is_no_list = !listed || (is_only_words && is_one_of(id.front(), kDigits));
      const bool is_in_doubt = is_one_id ? !held.contains(text) && may_stand_for(text, id)
                                         : is_no_list || may_mean(text, *listed, id, held);
      if (!is_in_doubt) continue;
      return invalid(
          fmt::format("{}: {} leaves it in doubt whether job {} is live; give one whole id on each "
                      "line, or a JSON array of ids",
                      where, quote(text), quote(id)));
    }
  }
  return ids;
}

}  // namespace bindd::cli
