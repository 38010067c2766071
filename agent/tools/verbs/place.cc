#include "agent/api/decode.h"
#include "agent/base/line_reader.h"
#include "agent/base/text.h"
#include "agent/cli/callers_gpus.h"
#include "agent/cli/output.h"
#include "agent/cli/surprises.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/host_query.h"
#include "agent/tools/status/views.h"

namespace bindd::cli {
namespace {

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

struct PlaceCommand : Command {
  HostQuery host;
  PlaceCall call;
  bool batch = false;

  void declare(Flags& flags) override {
    host.declare(flags);
    flags.add(call, /*except=*/{"visible_gpus", "allowed_gpus"});
    flags.add({"batch", "", "answer one JSON request a line; the flags fill each line's gaps"},
              batch);
  }

  Result<int> run(const Invocation& invocation) override {
    BINDD_TRY(call.request.checked());
    BINDD_TRY(host.prepare(invocation));
    if (batch) return place_lines();
    if (call.source.empty()) warn_of_gpu_count(call.gpus);
    BINDD_TRY(add_callers_gpus(call, host, invocation));
    return place_one();
  }

  Result<int> place_one() {
    const Result<ExplainedPlacement> placed = host.call(call);
    if (placed) {
      const std::string table = layout_table(*placed);
      BINDD_ASSIGN(const std::string stages, explanation(placed->explain, placed->slots));
      return print_answer(*placed,
                          stages + placement_text(*placed) + (table.empty() ? "" : '\n' + table));
    }
    const Failure failure = failure_of(placed.error());
    BINDD_ASSIGN(const std::string stages, explanation(failure.explain, {}));
    BINDD_TRY(print_answer(failure, stages));
    if (prints_json) return placed.error().exit_code();
    return placed.error();
  }

  Result<std::string> explanation(std::span<const StageInfo> stages,
                                  std::span<const CpuSet> slots) {
    if (stages.empty() || prints_json) return std::string();
    BINDD_ASSIGN(const HostDescription description, host.call(TopologyCall{}));
    return explanation_text(description, stages, slots, Screen::present());
  }

  Result<int> place_lines() {
    for (LineReader lines(STDIN_FILENO); !lines.at_end();) {
      const Result<std::string> line = lines.next();
      if (line && trim(*line).empty()) continue;
      const Result<ExplainedPlacement> placed =
          line ? place_line(*line, lines.number()) : line.error();
      BINDD_TRY(placed ? print_json(*placed) : print_json(failure_of(placed.error())));
    }
    return 0;
  }

  Result<ExplainedPlacement> place_line(std::string_view line, int64_t number) {
    BINDD_ASSIGN(const json::object object, parse_line(line, number));
    ObjectReader in(object, "-");
    PlaceCall own = call;
    PlaceCall::fields(own, Decoder{in});
    own.request.fill_gaps_from(call.request);
    const std::optional<std::string> source = in.text("topology");
    BINDD_TRY(in.finish());
    return host.call(own, source);
  }

  // A refusal keeps its explanation.
  Failure failure_of(const Error& error) const {
    return error.is_refusal() && host.failure() ? *host.failure() : Failure::of(error);
  }
};

}  // namespace

Verb place_verb() {
  return {
      .name = "place",
      .summary = "say what would be granted, and hold nothing",
      .usage = "[REQUEST] [-topology SOURCE] [-busy LIST] [-explain] [-batch]",
      .description =
          "Says what 'acquire' would grant. With -topology it needs no agent. A line of\n"
          "-batch has the flags' names as its keys, and a bad one gets \"error\".",
      .example = "bindctl place -topology SCCccSCCCC -cores 4 -bwithin socket -explain",
      .adapter_flags = "source gpus",
      .command = make_command<PlaceCommand>,
  };
}

}  // namespace bindd::cli
