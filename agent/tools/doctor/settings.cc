#include "agent/tools/doctor/settings.h"

#include <glob.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/client/backoff.h"

namespace bindd::cli {
namespace {

constexpr int kDeepestInclude = 8;
constexpr Milliseconds kCommandTime = 20'000;

std::vector<std::string> logical_lines(std::string_view text) {
  std::vector<std::string> lines;
  bool goes_on = false;
  for (std::string_view line : split(text, '\n')) {
    line = trim(line.substr(0, line.find('#')));
    if (!goes_on) lines.emplace_back();
    goes_on = line.ends_with('\\');
    lines.back() += line.substr(0, line.size() - (goes_on ? 1 : 0));
  }
  std::erase(lines, "");
  return lines;
}

std::vector<std::string> matching_files(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return files;
}

Result<> read_slurm_file(const std::string& path, int depth, std::vector<std::string>& lines) {
  if (depth > kDeepestInclude)
    return invalid(fmt::format("{}: its includes go round in a circle", path));
  BINDD_ASSIGN(const std::string text, read_file(path));
  for (const std::string& line : logical_lines(text)) {
    const std::vector<std::string_view> words = words_of(line);
    if (words.size() != 2 || to_lower(words[0]) != "include") {
      lines.push_back(line);
      continue;
    }
    const std::string beside = words[1].starts_with('/') ? "" : path.substr(0, path.rfind('/') + 1);
    for (const std::string& file : matching_files(fmt::format("{}{}", beside, words[1]))) {
      BINDD_TRY(read_slurm_file(file, depth + 1, lines));
    }
  }
  return Done{};
}

// "01-16" has "07" and not "7".
bool range_has(std::string_view range, std::string_view digits) {
  const std::vector<std::string_view> ends = split(range, '-');
  const Result<int64_t> first = parse_integer(ends.front(), 0, INT64_MAX);
  const Result<int64_t> last = parse_integer(ends.back(), 0, INT64_MAX);
  const Result<int64_t> number = parse_integer(digits, 0, INT64_MAX);
  return first && last && number && *first <= *number && *number <= *last &&
         digits.size() == std::max(ends.front().size(), std::to_string(*number).size());
}

bool pattern_has(std::string_view pattern, std::string_view host) {
  const size_t open = pattern.find('[');
  const size_t close = pattern.find(']', open);
  if (close == std::string_view::npos) return pattern == host;
  if (!host.starts_with(pattern.substr(0, open))) return false;
  host.remove_prefix(open);
  const size_t digits = std::min(host.find_first_not_of("0123456789"), host.size());
  for (const std::string_view range : split(pattern.substr(open + 1, close - open - 1), ',')) {
    for (size_t size = 1; size <= digits; ++size) {
      if (range_has(range, host.substr(0, size)) &&
          pattern_has(pattern.substr(close + 1), host.substr(size))) {
        return true;
      }
    }
  }
  return false;
}

Result<pid_t> spawn(std::vector<std::string>& command, int output) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t pid = 0;
  const int status = posix_spawnp(&pid, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (status == 0) return pid;
  return Error{ErrorKind::kNotFound, fmt::format("{}: {}", command[0], std::strerror(status))};
}

}  // namespace

Settings Settings::from_lines(std::string_view text, char separator) {
  Settings settings;
  for (const std::string_view line : logical_lines(text)) {
    const size_t at = line.find(separator);
    if (at == std::string_view::npos) continue;
    settings.values_[to_lower(trim(line.substr(0, at)))] = trim(line.substr(at + 1));
  }
  return settings;
}

Settings Settings::from_words(std::string_view line) {
  // Slurm allows blanks around the sign.
  std::string lines;
  for (const std::string_view word : words_of(line)) {
    lines += fmt::format("{}{}", word.starts_with('=') || lines.ends_with('=') ? "" : "\n", word);
  }
  std::erase(lines, '"');
  return from_lines(lines, '=');
}

void Settings::merge(const Settings& later) {
  for (const auto& [key, value] : later.values_) values_[key] = value;
}

std::string Settings::text(std::string_view key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? "" : found->second;
}

int64_t Settings::number(std::string_view key, int64_t otherwise) const {
  const Result<int64_t> value = parse_integer(text(key), 0, 1 << 20);
  return value ? *value : otherwise;
}

bool Settings::mentions(std::string_view key, std::string_view part) const {
  return to_lower(text(key)).find(to_lower(part)) != std::string::npos;
}

bool Settings::is_on(std::string_view key) const {
  const Result<bool> value = parse_boolean(text(key));
  return value && *value;
}

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  for (size_t end = 0, start = 0; (start = line.find_first_not_of(" \t\r\n", end)) != line.npos;) {
    end = line.find_first_of(" \t\r\n", start);
    words.push_back(line.substr(start, end - start));
  }
  return words;
}

Result<std::vector<std::string>> read_slurm_lines(const std::string& path) {
  std::vector<std::string> lines;
  BINDD_TRY(read_slurm_file(path, 0, lines));
  return lines;
}

bool hostlist_has(std::string_view list, std::string_view host) {
  size_t start = 0;
  bool in_brackets = false;
  for (size_t at = 0; at < list.size(); ++at) {
    if (list[at] == '[' || list[at] == ']') in_brackets = list[at] == '[';
    if (list[at] != ',' || in_brackets) continue;
    if (pattern_has(list.substr(start, at - start), host)) return true;
    start = at + 1;
  }
  return pattern_has(list.substr(start), host);
}

Result<std::string> output_of(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return errno_error(ErrorKind::kUnreachable, "pipe");
  const UniqueFd reader(ends[0]);
  BINDD_ASSIGN(const pid_t pid, spawn(command, UniqueFd(ends[1]).get()));

  std::string output;
  std::array<char, 4096> block;
  const Milliseconds end = steady_now() + kCommandTime;
  for (ssize_t count = 1; count > 0;) {
    pollfd request{reader.get(), POLLIN, 0};
    const Milliseconds left = end - steady_now();
    if (left <= 0 || poll(&request, 1, static_cast<int>(left)) <= 0) {
      kill(pid, SIGKILL);
      break;
    }
    count = read(reader.get(), block.data(), block.size());
    if (count > 0) output.append(block.data(), count);
  }
  int status = 0;
  waitpid(pid, &status, 0);
  if (status == 0) return output;
  return Error{ErrorKind::kUnreachable, fmt::format("`{}` gave no answer", join(command, " "))};
}

}  // namespace bindd::cli
