// The command line of runc and crun, as far as bindd-oci reads it:
//
//   [GLOBAL OPTION]... VERB [OPTION]... ID
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bindd::oci {

struct RuntimeCall {
  explicit RuntimeCall(std::vector<std::string> arguments);

  // Tells the engine, which shows the message to its user.
  void report_error(std::string_view message) const;
  // Writes only to the runtime's log, since standard error may be the container's own.
  void log(std::string_view level, std::string_view message) const;

  std::vector<std::string> words;           // without the program's name
  std::vector<std::string> global_options;  // the words before the verb
  std::string verb;
  std::string id;
  std::string bundle = ".";
  std::string config = "config.json";  // relative to the bundle
  std::string process;                 // the file that describes the process of an exec
  std::string log_file;
  std::string log_format;
};

}  // namespace bindd::oci
