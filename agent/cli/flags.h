// The flags that several verbs share, and the way from flags to a call's parameters.
#pragma once

#include <gflags/gflags.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include "agent/api/json.h"
#include "agent/base/time_text.h"
#include "agent/cli/verb.h"

DECLARE_string(socket);
DECLARE_bool(user);
DECLARE_string(deadline);
DECLARE_bool(json);
DECLARE_bool(help);
DECLARE_bool(version);

DECLARE_string(job);
DECLARE_string(source);
DECLARE_string(creator);
DECLARE_int32(slot);
DECLARE_bool(wait);
DECLARE_string(topology);
DECLARE_string(config);

namespace bindd::cli {

// Those that every verb takes.
std::span<const Flag> common_flags();
// -job (required), -source and -creator, then `others`: the flags of a verb that acts on a binding.
std::vector<Flag> job_flags(std::initializer_list<Flag> others = {});

bool given(const char* flag);
// -config, else $BINDD_CONFIG; nothing means the system's file.
std::optional<std::string> config_path();
std::optional<int> chosen_slot();
// A string flag read as a duration; nothing if it was not given.
Result<std::optional<Milliseconds>> duration_flag(const char* flag);

// Copies those of `flags` that were given into `parameters`, under their own names.
Result<> copy_flags(std::initializer_list<const char*> flags, json::object& parameters);
// The same for durations, which become seconds, and for users, whose names become numbers.
Result<> copy_duration_flags(std::initializer_list<const char*> flags, json::object& parameters);
Result<> copy_user_flag(const char* flag, json::object& parameters);
// -job, -source and -creator, as far as they were given, and then `others`.
Result<json::object> job_parameters(std::initializer_list<const char*> others = {});
// The same and a request.
Result<json::object> request_parameters(const PartialRequest& request,
                                        std::initializer_list<const char*> others = {});
// The same and -wait, -timeout and -gpus, which `run` and `acquire` share.
Result<json::object> acquire_parameters(const PartialRequest& request,
                                        std::initializer_list<const char*> others);

// A user's number, from that number or a name.
Result<int64_t> parse_user(std::string_view text);
// Each program defines this, as a statically linked one cannot ask the name service.
Result<int64_t> look_up_user(const std::string& name);

}  // namespace bindd::cli
