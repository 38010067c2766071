#include "agent/api/object_reader.h"
#include "agent/base/line_reader.h"
#include "agent/base/text.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/inquiry.h"

DEFINE_string(busy, "", "count these CPUs as held too");
DEFINE_bool(explain, false, "show each stage of the decision");
DEFINE_bool(batch, false, "answer one JSON request a line; the flags fill each line's gaps");

namespace bindd::cli {
namespace {

// A refusal keeps its explanation.
json::object failure_json(const Error& error, const Inquiry& inquiry) {
  json::object answer = to_json(error);
  const json::value* stages = inquiry.error_parameters().if_contains("explain");
  if (error.is_refusal() && stages != nullptr) answer["explain"] = *stages;
  return answer;
}

std::string explanation(const json::object& answer) {
  std::string text;
  for (const json::value& entry : array_at(answer, "explain")) {
    const json::object& stage = entry.as_object();
    text += labelled_line(text_at(stage, "stage"), text_at(stage, "detail"));
  }
  return text.empty() ? text : text + '\n';
}

Result<int> place_one(Inquiry& inquiry, json::object parameters) {
  const Result<json::object> placed = inquiry.ask(topology_flag(), "Place", std::move(parameters));
  const json::object answer = placed ? *placed : failure_json(placed.error(), inquiry);
  BINDD_TRY(print_answer(answer, explanation(answer)));
  if (FLAGS_json) return placed ? 0 : placed.error().exit_code();
  BINDD_TRY(placed);
  return print_grant(answer);
}

// The parser sees one line, and would call every line the first.
Result<json::object> parse_line(std::string_view line, int64_t number) {
  constexpr std::string_view kFirst = "at line 1,";
  Result<json::object> object = parse_json_object(trim(line));
  if (object) return object;
  Error error = object.error();
  if (const size_t at = error.message.find(kFirst); at != std::string::npos) {
    error.message.replace(at, kFirst.size(), fmt::format("at line {},", number));
  }
  return error;
}

Result<json::object> place_line(Inquiry& inquiry, std::string_view line, int64_t number,
                                json::object parameters) {
  BINDD_ASSIGN(const json::object object, parse_line(line, number));
  ObjectReader in(object, "-");
  const PartialRequest request = in.request();
  const std::optional<std::string> source = in.text("topology");
  for (const char* key : {"busy", "explain", "gpus", "source"}) {
    if (const json::value* value = in.value(key)) parameters[key] = *value;
  }
  BINDD_TRY(in.finish());
  for (auto& field : to_json(request)) parameters[field.key()] = std::move(field.value());
  return inquiry.ask(source ? source : topology_flag(), "Place", std::move(parameters));
}

Result<int> place_batch(Inquiry& inquiry, const json::object& from_flags) {
  for (LineReader lines(STDIN_FILENO); !lines.at_end();) {
    const Result<std::string> line = lines.next();
    if (line && trim(*line).empty()) continue;
    const Result<json::object> placed =
        line ? place_line(inquiry, *line, lines.number(), from_flags) : line.error();
    BINDD_TRY(print_json(placed ? *placed : failure_json(placed.error(), inquiry)));
  }
  return 0;
}

Result<int> place(const Invocation& invocation) {
  BINDD_ASSIGN(json::object parameters,
               request_parameters(invocation.request, {"busy", "explain", "gpus"}));
  BINDD_ASSIGN(Inquiry inquiry, Inquiry::from_flags());
  return FLAGS_batch ? place_batch(inquiry, parameters) : place_one(inquiry, std::move(parameters));
}

}  // namespace

Verb place_verb() {
  return {
      .name = "place",
      .summary = "say what would be granted, and hold nothing",
      .usage = "[REQUEST] [-topology SOURCE] [-busy LIST] [-explain] [-batch]",
      .description =
          "Says what 'acquire' would grant. With -topology it needs no agent. A line of\n"
          "-batch has the flags' names as its keys, and a bad one gets \"error\".",
      .flags = {{"topology", "SOURCE"},
                {"config", "FILE", "settings for the -topology; by default none"},
                {"busy", "LIST"},
                {"explain"},
                {"batch"},
                {"gpus", "DEVICES"},
                {"source", "NAME", "the scheduler whose job the -parent is"}},
      .takes_request = true,
      .example = "bindctl place -topology SCCccSCCCC -bamount 4 -bstart S -explain",
      .main = place,
  };
}

}  // namespace bindd::cli
